"""How well `suspects` finds wrong labels, and how many labels `review` saves, through a daemon.

python -m benchmarks.triage suspects EMBEDDINGS.npz    # beside cleanlab, if that is installed
python -m benchmarks.triage review EMBEDDINGS.npz
"""

import importlib.util
import time
from importlib import import_module
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.datasets import batches, load

BATCH, WRONG_SHARE = 512, 0.05
# Labels given between two looks at the queue, and those drawn at random before the first.
ROUND, FIRST = 100, 100
# Training rows that are tested on instead, since a point of accuracy is worth hundreds of labels.
MORE_TESTS = 2000


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("data")
@click.option("--seeds", default=3)
def suspects(data: str, seeds: int) -> None:
    """The share of the wrong labels that are among as many suspects."""
    dataset = load(data)
    labels, truths = np.unique(dataset.y_train, return_inverse=True)
    count = round(WRONG_SHARE * len(truths))
    with DaemonProcess() as daemon:
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            order, wrong = rng.permutation(len(truths)), rng.choice(len(truths), count, False)
            x, y = dataset.x_train[order], truths[order]
            y[wrong] = (y[wrong] + rng.integers(1, len(labels), count)) % len(labels)
            with Client(daemon.address, f"seed{seed}") as client:
                client.learn_stream(batches(x, y, BATCH))
                began, found = time.perf_counter(), client.suspects(count)
            rows = [each.number for each in found]
            mended = np.mean([each.suggested == truths[order[each.number]] for each in found])
            click.echo(
                f"seed {seed}: {np.isin(wrong, rows).mean():.1%} of {count} found in "
                f"{time.perf_counter() - began:.1f} s; {mended:.1%} of the suggestions are right"
            )
            if importlib.util.find_spec("cleanlab"):
                click.echo(f"  cleanlab: {np.isin(wrong, _by_cleanlab(x, y)[:count]).mean():.1%}")


@main.command()
@click.argument("data")
@click.option("--seeds", default=3)
@click.option("--labels", "budget", default=2000, help="Given at random, for the target.")
def review(data: str, seeds: int, budget: int) -> None:
    """The labels from `review` that reach the accuracy of so many random ones."""
    dataset = load(data)
    rows = np.random.default_rng(0).permutation(len(dataset.y_train))
    x, y = dataset.x_train[rows[MORE_TESTS:]], dataset.y_train[rows[MORE_TESTS:]]
    x_test = np.concatenate([dataset.x_test, dataset.x_train[rows[:MORE_TESTS]]])
    y_test = np.concatenate([dataset.y_test, dataset.y_train[rows[:MORE_TESTS]]])

    def accuracy(client: Client) -> float:
        return float(np.mean(client.predict(x_test).labels == y_test))

    with DaemonProcess() as daemon:
        for seed in range(seeds):
            order = np.random.default_rng(seed).permutation(len(y))
            with Client(daemon.address, f"random{seed}") as client:
                client.learn(x[order[:budget]], y[order[:budget]])
                target = accuracy(client)
            with Client(daemon.address, f"review{seed}") as client:
                client.learn(x[order[:FIRST]], y[order[:FIRST]])
                client.predict(x[order[FIRST:]], ids=order[FIRST:])
                given = FIRST
                while (reached := accuracy(client)) < target and given < budget:
                    ids = [int(each.id) for each in client.review(ROUND)]
                    given = client.feedback(ids, y[ids]).samples_seen
            click.echo(
                f"seed {seed}: {target:.2%} from {budget} random, {reached:.2%} from {given}"
            )


def _by_cleanlab(x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    """Its advised way: five-fold logistic regression, with rows ranked by their label's quality."""
    regression = import_module("sklearn.linear_model").LogisticRegression(C=10, max_iter=200)
    predict = import_module("sklearn.model_selection").cross_val_predict
    probabilities = predict(regression, x, y, cv=5, method="predict_proba")
    return np.argsort(import_module("cleanlab.rank").get_label_quality_scores(y, probabilities))


if __name__ == "__main__":
    main()
