"""A multi-label model on a daemon: its F1, late labels, its own figures, erasure and cost.

python -m benchmarks.multi_label TRAIN.csv TEST.csv

Each file has a column `label`, in which a bar joins the labels.
"""

from collections import Counter
from collections.abc import Collection
from itertools import count
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.bench.usage import cpu_seconds

Sets = list[list[str]]

BATCH = 256
ERASED_ROWS = slice(None, None, 50)
# The test rows are answered this often, so that the time outweighs the clock's tick.
TIMED_PASSES = 3


class Trainee:
    """A new model of a daemon, which has learned a stream and been fitted."""

    _names = map("model{}".format, count())

    def __init__(self, daemon: DaemonProcess, x: list[Any], labels: list[Any]) -> None:
        self._pid = daemon.pid
        self.client = Client(daemon.address, next(self._names))
        self.client.create_model(multi_label=isinstance(labels[0], list))
        began, ids = cpu_seconds(self._pid), list(range(len(x)))
        parts = (slice(start, start + BATCH) for start in ids[::BATCH])
        self.client.learn_stream((x[part], labels[part], ids[part]) for part in parts)
        self.status = self.client.status()
        self.learning_seconds = cpu_seconds(self._pid) - began

    def predicting_seconds(self, x: list[Any]) -> float:
        began = cpu_seconds(self._pid)
        for _ in range(TIMED_PASSES):
            self.client.predict(x)
        return cpu_seconds(self._pid) - began

    def f1(self, x: list[Any], truths: Sets, labels: Collection[str]) -> str:
        true = _matrix(truths, labels)
        answered = _matrix(self.client.predict(x).labels, labels)
        hits, mentions = 2 * (true & answered).sum(0), true.sum(0) + answered.sum(0)
        macro = np.mean(hits[true.any(0)] / mentions[true.any(0)])
        return f"micro F1 {hits.sum() / mentions.sum():.1%}, macro {macro:.1%}"


@click.command(help=__doc__)
@click.argument("train", type=click.Path(exists=True, path_type=Path))
@click.argument("test", type=click.Path(exists=True, path_type=Path))
def main(train: Path, test: Path) -> None:
    (x, sets), (queries, truths) = _read(train), _read(test)
    counts = Counter(label for own in sets for label in own)
    labels = sorted(counts)
    with DaemonProcess("--threads=1") as daemon:
        Trainee(daemon, x[:BATCH], sets[:BATCH])  # It loads the encoder and the libraries.
        whole = Trainee(daemon, x, sets)
        click.echo(f"one pass: {whole.f1(queries, truths, labels)}")
        status = whole.status
        click.echo(f"Status: micro F1 {status.micro_f1:.1%}, macro {status.macro_f1:.1%}")
        expected = whole.client.predict(queries, top_k=len(labels)).top_probabilities.sum()
        click.echo(f"mean probability over the true rate: {expected / sum(map(len, truths)):.2f}")

        rarest = [min(own, key=counts.__getitem__, default="none") for own in sets]
        single = Trainee(daemon, x, rarest)
        learning = whole.learning_seconds / single.learning_seconds
        predicting = whole.predicting_seconds(queries) / single.predicting_seconds(queries)
        click.echo(f"cost over one label's: learning {learning:.2f}, predicting {predicting:.2f}")

        late, half = labels[::3], len(x) // 2
        held_back = [[label for label in own if label not in late] for own in sets[:half]]
        model = Trainee(daemon, x, held_back + sets[half:])
        click.echo(f"a third of the labels, from halfway on: {model.f1(queries, truths, late)}")
        model = Trainee(daemon, x[half:], sets[half:])
        click.echo(f"those, taught only the second half: {model.f1(queries, truths, late)}")

        difference = _after_erasure(whole, Trainee(daemon, *_without_erased(x, sets)), queries)
        click.echo(f"largest difference from a model that never saw the erased: {difference:.1e}")


def _without_erased(x: list[Any], sets: Sets) -> tuple[list[Any], Sets]:
    x, sets = x.copy(), sets.copy()
    del x[ERASED_ROWS], sets[ERASED_ROWS]
    return x, sets


def _after_erasure(whole: Trainee, innocent: Trainee, queries: list[Any]) -> float:
    whole.client.delete(range(whole.status.samples_seen)[ERASED_ROWS])
    top_k = len(innocent.status.labels)
    one, other = (each.client.predict(queries, top_k=top_k) for each in (whole, innocent))
    return float(np.abs(one.top_probabilities - other.top_probabilities).max())


def _read(path: Path) -> tuple[list[Any], Sets]:
    frame = pd.read_csv(path, dtype={"label": str})
    sets: Sets = [cell.split("|") if cell else [] for cell in frame.pop("label").fillna("")]
    return list(frame.iloc[:, 0]) if frame.shape[1] == 1 else frame.to_dict("records"), sets


def _matrix(sets: Sets, labels: Collection[str]) -> np.ndarray:
    return np.array([[label in own for label in labels] for own in sets])


if __name__ == "__main__":
    main()
