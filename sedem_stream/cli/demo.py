"""`sedem demo`."""

import math
import signal
from typing import Any

import click
import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.cli.cascade_demo import watch_calls_fall
from sedem_stream.cli.console_demo import serve_console
from sedem_stream.cli.display import percent, plain, some, table
from sedem_stream.datasets import Dataset, as_batch, batches, load, split_order, tasks_of

BATCH_SIZE = 10
# More tasks than this would not fit side by side.
MOST_TASKS = 5
# A task must outlast the buffer to earn an expert, so a small data set needs a small buffer.
BUFFERS_PER_TASK, LARGEST_BUFFER = 3, 1000


@click.command()
@click.option(
    "--data",
    help="An .npz or CSV file, or mnist, cifar10 or cifar100, which are downloaded. By default, "
    "data that needs no download.",
)
@click.option(
    "--console",
    "in_browser",
    is_flag=True,
    help="Leave the daemon running, with inputs to review in a browser.",
)
@click.option(
    "--teacher",
    "with_teacher",
    is_flag=True,
    help="Stand in front of a teacher, and watch the calls to it fall.",
)
def demo(data: str | None, in_browser: bool, with_teacher: bool) -> None:
    """Start a daemon and watch it learn classes in turn."""
    # Unwinding stops the daemon, which dying at once would leave behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    console = Console(highlight=False)
    if in_browser and with_teacher:
        raise click.UsageError("give --console or --teacher, and not both")
    if with_teacher:
        watch_calls_fall(load(data or "segments"), console)
    elif in_browser:
        serve_console(data, console)
    else:
        _watch(load(data or "segments"), console)


def _watch(dataset: Dataset, console: Console) -> None:
    labels = np.unique(dataset.y_train)
    per_task = max(2, math.ceil(len(labels) / MOST_TASKS))
    tasks = [labels[start : start + per_task] for start in range(0, len(labels), per_task)]
    console.print(
        plain(
            f"{dataset.name}: {len(dataset.y_train):,} samples of {len(labels)} classes, "
            f"sent once, {per_task} classes at a time. The daemon is not told when they change."
        )
    )
    options = []
    buffer = max(len(dataset.y_train) * per_task // len(labels) // BUFFERS_PER_TASK, BATCH_SIZE)
    if buffer < LARGEST_BUFFER:
        options += ["--set", f"buffer_capacity={buffer}"]
        console.print(f"For so short a stream, its buffer is cut to {buffer}.")

    with DaemonProcess(*options) as daemon, Client(daemon.address) as client:
        console.print(f"Daemon at {daemon.address}, metrics at {daemon.metrics_url}\n")
        rows = _teach(client, dataset, tasks, console)
        status = client.status()

    console.print("\nAccuracy on samples that were never learned:\n")
    headers = ["after", "experts", *(f"task {n + 1}" for n in range(len(tasks))), "all so far"]
    console.print(table(headers, rows), "")
    experts = [(each.id, f"{each.born_at:,}", some(each.labels)) for each in status.experts]
    console.print(table(["expert", "added at sample", "labels"], experts))


def _teach(client: Client, dataset: Dataset, tasks: list[Any], console: Console) -> list[list[Any]]:
    """Stream the tasks in turn. Returns a row of the accuracy table for each."""
    order = split_order(dataset.y_train, len(tasks[0]))
    task_of = tasks_of(dataset.y_train, len(tasks[0]))[order]
    rows = []
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console) as bar:
        samples = bar.add_task("Learning", total=len(order))
        for number, labels in enumerate(tasks):
            chosen = order[task_of == number]
            client.learn_stream(
                batches(dataset.x_train[chosen], dataset.y_train[chosen], BATCH_SIZE),
                on_receipt=lambda receipt: bar.update(samples, completed=receipt.samples_seen),
            )
            experts, name = len(client.status().experts), f"task {number + 1}"
            console.print(plain(f"{name}: {some(labels)}; experts: {experts}"))
            *each, whole = _accuracies(client, dataset, tasks[: number + 1])
            rows.append([name, experts, *each, *[""] * (len(tasks) - len(each)), whole])
    return rows


def _accuracies(client: Client, dataset: Dataset, tasks: list[Any]) -> list[str]:
    """On each task's test samples, then on all of them."""
    right: list[list[bool]] = []
    for labels in tasks:
        chosen = np.isin(dataset.y_test, labels)
        answers = client.predict(as_batch(dataset.x_test[chosen])).labels if chosen.any() else []
        right.append(
            [a == b for a, b in zip(answers, dataset.y_test[chosen].tolist(), strict=True)]
        )
    right.append([mark for marks in right for mark in marks])
    return [percent(sum(marks) / len(marks) if marks else None) for marks in right]
