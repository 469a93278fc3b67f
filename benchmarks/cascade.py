"""How much of a stream a model answers in front of a teacher, and how well it keeps its promise.

python -m benchmarks.cascade FILE... [--seeds 5] [--late-labels 20] [--noise 0.03] [--target 0.95]

The files are CSV with a column `label`, and are shuffled together. With a column `text`, the model
starts from the labels' names. The teacher is the file's labels, of which some are made random.
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sedem_client.batch import Batch
from sedem_client.values import as_batch
from sedem_stream import Sedem
from sedem_stream.learner import Learner, Settings

STEP = 50
LAST = 1000


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--seeds", default=1)
@click.option("--late-labels", default=0, help="Hold these back for the stream's first half.")
@click.option("--noise", default=0.03)
@click.option("--target", default=0.95)
def main(files: list[Path], seeds: int, late_labels: int, noise: float, target: float) -> None:
    frame = pd.concat(map(pd.read_csv, files))
    labels = frame.pop("label").to_numpy(str)
    x = embedded(frame["text"].tolist()) if "text" in frame else as_batch(frame)
    for seed in range(seeds):
        click.echo(f"seed {seed}: {measure(x, labels, seed, late_labels, noise, target)}")


def embedded(texts: list[str]) -> Batch:
    """Encode the texts once for all seeds."""
    return Learner(Settings()).accept(texts, ["any"] * len(texts)).samples


def measure(
    x: Batch, truth: NDArray[np.str_], seed: int, late_labels: int, noise: float, target: float
) -> str:
    rng = np.random.default_rng(seed)
    late, early = np.split(rng.permutation(np.unique(truth)), [late_labels])
    first, second = np.array_split(rng.permutation(len(truth)), 2)
    order = np.append(first[~np.isin(truth[first], late)], second)
    teacher = np.where(rng.random(len(truth)) < noise, rng.choice(early, len(truth)), truth)

    model = Sedem(device="cpu", seed=seed)
    if isinstance(x.row(0), str):
        model.describe_labels(early.tolist())
    else:
        start, order = np.split(order, [STEP])
        model.learn(x.take(start.tolist()), teacher[start])
    answers, deferrals = [], []
    for rows in np.split(order, range(STEP, len(order), STEP)):
        result = model.predict(x.take(rows.tolist()), ids=rows, target_accuracy=target)
        if result.deferred.any():
            model.feedback(rows[result.deferred], teacher[rows[result.deferred]])
        answers += result.labels
        deferrals += result.deferred.tolist()

    is_own, agrees = ~np.array(deferrals), np.array(answers) == teacher[order]
    is_late = np.arange(len(order)) >= len(order) - len(second)
    status = model.status()
    assert status.cascade
    if not is_own.any():
        return f"answered nothing. {status.cascade.note}"
    return (
        f"answered {is_own.mean():.1%}, and {is_own[-LAST:].mean():.1%} of the last {LAST}; "
        f"agreement {agrees[is_own].mean():.1%}, {agrees[is_own & is_late].mean():.1%} in the "
        f"second half, and {status.cascade.agreement or 0:.1%} in {status.cascade.audits} audits; "
        f"accuracy of the last {LAST} {agrees[-LAST:].mean():.1%}, "
        f"and by Status {status.prequential_accuracy or 0:.1%}"
    )


if __name__ == "__main__":
    main()
