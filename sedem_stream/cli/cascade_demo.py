"""`sedem demo --teacher`."""

import numpy as np
from rich.console import Console

from sedem_client import Cascade, Client, Label
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.cli.display import percent, plain
from sedem_stream.datasets import Dataset, as_batch

TARGET_ACCURACY = 0.95
MOST_SAMPLES = 3000
STRETCHES = 10
BAR_WIDTH = 40


def watch_calls_fall(dataset: Dataset, console: Console) -> None:
    """The data set's own labels play the teacher."""
    order = np.random.default_rng(0).permutation(len(dataset.y_train))[:MOST_SAMPLES]
    console.print(
        plain(
            f"{dataset.name}: {len(order):,} samples, and a model that knows nothing. It asks a "
            f"teacher unless it can agree with it {TARGET_ACCURACY:.0%} of the time.\n"
        )
    )
    with DaemonProcess() as daemon, Client(daemon.address) as client:
        agreed = show_calls(client, dataset, order, console)
    if agreed:
        console.print(
            f"\nIt saved {len(agreed):,} calls, and {percent(sum(agreed) / len(agreed))} of those "
            "answers were the teacher's own."
        )


def show_calls(client: Client, dataset: Dataset, order: np.ndarray, console: Console) -> list[bool]:
    """Print a bar for each stretch of the stream. Return which of the model's answers agreed."""
    truth: Label = ""
    cascade = Cascade(client, lambda _: truth, TARGET_ACCURACY)
    agreed, seen = [], 0
    for stretch in np.array_split(order, min(STRETCHES, len(order))):
        calls = 0
        for row in stretch:
            (truth,) = dataset.y_train[[row]].tolist()
            answers = cascade.predict(as_batch(dataset.x_train[[row]]))
            if answers.answered_by == ["model"]:
                agreed.append(answers.labels == [truth])
            else:
                calls += 1
        seen += len(stretch)
        share = calls / len(stretch)
        bar = "#" * round(BAR_WIDTH * share)
        console.print(f"{seen:>6,} samples  {share:>4.0%} asked  {bar}")
    return agreed
