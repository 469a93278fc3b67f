"""How much of a stream a daemon answers in front of a teacher, and how well it keeps its promise.

python -m benchmarks.cascade FILE... [--seeds 5] [--late-labels 20] [--noise 0.03] [--target 0.95]
python -m benchmarks.cascade FILE... --names-alone

The files are CSV with a column `label`, and are shuffled together. With a column `text`, the model
starts from the labels' names. The teacher is the file's labels, of which some are made random.
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sedem_client import Client, Label
from sedem_client.batch import Batch
from sedem_client.values import as_batch
from sedem_stream.bench.launcher import DaemonProcess

STEP = 50
LAST = 1000

Labels = NDArray[np.str_]


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--seeds", default=1)
@click.option("--late-labels", default=0, help="Hold these back for the stream's first half.")
@click.option("--noise", default=0.03)
@click.option("--target", default=0.95)
@click.option("--names-alone", is_flag=True, help="Answer every text, with no teacher.")
def main(
    files: list[Path], seeds: int, late_labels: int, noise: float, target: float, names_alone: bool
) -> None:
    frame = pd.concat(map(pd.read_csv, files))
    labels = frame.pop("label").to_numpy(str)
    x = as_batch(frame["text"].tolist() if "text" in frame else frame)
    with DaemonProcess() as daemon:
        for seed in range(seeds):
            with Client(daemon.address, f"seed-{seed}") as client:
                if names_alone:
                    figures = from_names(client, x, labels)
                else:
                    figures = measure(client, x, labels, seed, late_labels, noise, target)
            click.echo(f"seed {seed}: {figures}")


def from_names(client: Client, x: Batch, truth: Labels) -> str:
    client.describe_labels(np.unique(truth).tolist())
    result = client.predict(x)
    accuracy = np.mean(result.labels == truth)
    return f"accuracy {accuracy:.1%}, with a mean confidence of {result.confidences.mean():.1%}"


def measure(
    client: Client,
    x: Batch,
    truth: Labels,
    seed: int,
    late_labels: int,
    noise: float,
    target: float,
) -> str:
    rng = np.random.default_rng(seed)
    late, early = np.split(rng.permutation(np.unique(truth)), [late_labels])
    first, second = np.array_split(rng.permutation(len(truth)), 2)
    order = np.append(first[~np.isin(truth[first], late)], second)
    teacher = np.where(rng.random(len(truth)) < noise, rng.choice(early, len(truth)), truth)

    if isinstance(x.row(0), str):
        client.describe_labels(early.tolist())
    else:
        start, order = np.split(order, [STEP])
        client.learn(x.take(start.tolist()), teacher[start])
    answers, deferrals = [], []
    for rows in np.split(order, range(STEP, len(order), STEP)):
        result = client.predict(x.take(rows.tolist()), ids=rows, target_accuracy=target)
        if result.deferred.any():
            client.feedback(rows[result.deferred], teacher[rows[result.deferred]])
        answers += result.labels
        deferrals += result.deferred.tolist()

    given, wanted = np.array(answers), teacher[order]
    is_own, agrees = ~np.array(deferrals), given == wanted
    is_late = np.arange(len(order)) >= len(order) - len(second)
    status = client.status()
    assert status.cascade
    if not is_own.any():
        return f"answered nothing. {status.cascade.note}"
    scored = slice(-status.samples_scored, None)
    return (
        f"answered {is_own.mean():.1%}, and {is_own[-LAST:].mean():.1%} of the last {LAST}; "
        f"agreement {agrees[is_own].mean():.1%}, {agrees[is_own & is_late].mean():.1%} in the "
        f"second half, and {status.cascade.agreement or 0:.1%} in {status.cascade.audits} audits; "
        f"accuracy of the last {status.samples_scored} {agrees[scored].mean():.1%}, "
        f"and by Status {status.prequential_accuracy or 0:.1%}; "
        f"recalls {compared(status.recalls, wanted[scored], agrees[scored])}; "
        f"precisions {compared(status.precisions, given[scored], agrees[scored])}"
    )


def compared(reported: dict[Label, float], labels: Labels, agrees: NDArray[np.bool_]) -> str:
    """Hold Status's figure for each label against the share of that label's rows that agree."""
    pairs = [(reported[each], agrees[labels == each].mean()) for each in reported if each in labels]
    by_status, actual = np.array(pairs).T
    error = np.abs(by_status - actual).mean()
    return f"{actual.mean():.1%}, by Status {by_status.mean():.1%}, off by {error:.1%} a label"


if __name__ == "__main__":
    main()
