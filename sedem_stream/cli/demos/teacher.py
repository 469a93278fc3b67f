"""`sedem demo --teacher`: a model in front of a teacher, which it calls less and less often."""

import numpy as np
from rich.console import Console

from sedem_client import Cascade, Client, Label
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.cli.output.display import percent, plain
from sedem_stream.datasets import Dataset, as_batch

TARGET_ACCURACY = 0.95
MAX_SAMPLES = 3000
BARS = 10
BAR_CHARACTERS = 40


def watch_calls_fall(dataset: Dataset, console: Console) -> None:
    """Run the demo, with the data set's own labels as the teacher's answers."""
    order = np.random.default_rng(0).permutation(len(dataset.y_train))[:MAX_SAMPLES]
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
    """Print a bar for each part of the stream. Return which of the model's own answers agreed."""
    truth: Label = ""
    # The teacher replies with `truth`, which the loop sets to the current sample's label.
    cascade = Cascade(client, lambda _: truth, TARGET_ACCURACY)
    agreed = []
    seen = 0
    for part in np.array_split(order, min(BARS, len(order))):
        calls = 0
        for row in part:
            (truth,) = dataset.y_train[[row]].tolist()
            answers = cascade.predict(as_batch(dataset.x_train[[row]]))
            if answers.answered_by == ["model"]:
                agreed.append(answers.labels == [truth])
            else:
                calls += 1
        seen += len(part)
        share = calls / len(part)
        bar = "#" * round(BAR_CHARACTERS * share)
        console.print(f"{seen:>6,} samples  {share:>4.0%} asked  {bar}")
    return agreed
