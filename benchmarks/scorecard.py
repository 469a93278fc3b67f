"""What a daemon says of itself, beside how it does on rows that it has never seen.

python -m benchmarks.scorecard DATA... [--order sorted] [--order twice] [--validation]

DATA is an `.npz`, or a `NAME_train.csv` with a `NAME_test.csv` beside it.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.bench.usage import cpu_seconds
from sedem_stream.datasets import Dataset, Labels, as_batch, batches, load_whole, shuffled_order

BATCH = 256
TARGET_ACCURACY = 0.95
# A label with this many samples must have a recall.
ENOUGH_SAMPLES = 20
# Log loss takes no probability to be below this.
LEAST_PROBABILITY = 1e-7

ORDERS: dict[str, Callable[[Labels], NDArray[np.intp]]] = {
    "shuffled": lambda labels: shuffled_order(labels, 0),
    "sorted": lambda labels: labels.argsort(stable=True),
    "twice": lambda labels: np.tile(shuffled_order(labels, 0), 2),
}


@click.command()
@click.argument("sources", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--order", "orders", multiple=True, default=["shuffled"], type=click.Choice(ORDERS))
@click.option("--validation", is_flag=True, help="Hold out a fifth of the training rows instead.")
@click.option("--set", "settings", multiple=True, help="As for `sedem serve`.")
def main(sources: list[Path], orders: list[str], validation: bool, settings: list[str]) -> None:
    names = map("model{}".format, count())
    with DaemonProcess("--threads=1", *(f"--set={each}" for each in settings)) as daemon:
        for source in sources:
            data = load_whole(source).for_validation() if validation else _with_test(source)
            for order in orders:
                with Client(daemon.address, next(names)) as client:
                    rows, began = ORDERS[order](data.y_train), cpu_seconds(daemon.pid)
                    stream = batches(data.x_train[rows], data.y_train[rows], BATCH)
                    client.learn_stream((_as_sent(x, source), labels) for x, labels in stream)
                    client.status()
                    seconds = cpu_seconds(daemon.pid) - began
                    figures = _figures(client, _as_sent(as_batch(data.x_test), source), data.y_test)
                    click.echo(f"{data.name}, {order}: {figures}; {seconds:.1f} CPU seconds")
                    client.delete_model()


def _with_test(source: Path) -> Dataset:
    data = load_whole(source)
    if len(data.y_test):
        return data
    test = load_whole(source.with_name(source.name.replace("_train", "_test")))
    return replace(data, x_test=test.x_train, y_test=test.y_train)


def _as_sent(x: Any, source: Path) -> Any:
    """Give a CSV's numeric columns names, as `sedem learn` does. The loader drops them."""
    if source.suffix != ".csv" or not isinstance(x, np.ndarray):
        return x
    return pd.DataFrame(x).add_prefix("column ")


def _figures(client: Client, queries: Any, truths: Labels) -> str:
    status = client.status(target_accuracy=TARGET_ACCURACY)
    answers = client.predict(queries, top_k=len(status.labels))
    is_truth = np.array(answers.top_labels) == truths[:, None]
    is_right = is_truth[:, 0]
    chances = (answers.top_probabilities * is_truth).sum(1).clip(LEAST_PROBABILITY)
    figures = [
        f"accuracy {is_right.mean():.2%} of {len(is_right)}",
        f"log loss {-np.log(chances).mean():.3f}",
        f"Status {status.prequential_accuracy:.1%}",
    ]
    threshold = status.confidence_threshold
    if threshold is not None and (is_sure := answers.confidences >= threshold).any():
        figures.append(f"threshold {is_right[is_sure].mean():.1%} right of {is_sure.sum()}")
    common = {label for label, samples in status.labels.items() if samples >= ENOUGH_SAMPLES}
    figures.append(f"{len(common - status.recalls.keys())} recalls missing")
    return ", ".join(figures)


if __name__ == "__main__":
    main()
