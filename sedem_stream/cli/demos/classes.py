"""`sedem demo`: a stream whose classes come a few at a time. Each such group is a task."""

import math
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.cli.output.display import percent, plain, some, table
from sedem_stream.datasets import Dataset, as_batch, batches, split_order, tasks_of

BATCH_SIZE = 10
# The accuracies of more tasks than this would not fit side by side.
MAX_TASKS = 5
# A task must outlast the buffer to earn an expert, so a small data set needs a small buffer.
BUFFERS_PER_TASK = 3
MAX_BUFFER_SAMPLES = 1000


def watch_classes_in_turn(dataset: Dataset, console: Console) -> None:
    labels = np.unique(dataset.y_train)
    per_task = max(2, math.ceil(len(labels) / MAX_TASKS))
    tasks = [labels[start : start + per_task] for start in range(0, len(labels), per_task)]
    console.print(
        plain(
            f"{dataset.name}: {len(dataset.y_train):,} samples of {len(labels)} classes, "
            f"sent once, {per_task} classes at a time. The daemon is not told when they change."
        )
    )
    options = []
    task_samples = len(dataset.y_train) * per_task // len(labels)
    buffer_samples = max(task_samples // BUFFERS_PER_TASK, BATCH_SIZE)
    if buffer_samples < MAX_BUFFER_SAMPLES:
        options += ["--set", f"buffer_capacity={buffer_samples}"]
        console.print(f"For so short a stream, its buffer is cut to {buffer_samples}.")

    with DaemonProcess(*options) as daemon, Client(daemon.address) as client:
        console.print(f"Daemon at {daemon.address}, metrics at {daemon.metrics_url}\n")
        rows = _teach(client, dataset, tasks, console)
        status = client.status()

    console.print("\nAccuracy on samples that were never learned:\n")
    task_names = [f"task {number + 1}" for number in range(len(tasks))]
    console.print(table(["after", "experts", *task_names, "all so far"], rows), "")
    experts = [(each.id, f"{each.born_at:,}", some(each.labels)) for each in status.experts]
    console.print(table(["expert", "added at sample", "labels"], experts))


def _teach(client: Client, dataset: Dataset, tasks: list[Any], console: Console) -> list[list[Any]]:
    """Stream the tasks in turn, and return a row of the accuracy table for each."""
    per_task = len(tasks[0])
    order = split_order(dataset.y_train, per_task)
    task_numbers = tasks_of(dataset.y_train, per_task)[order]
    rows = []
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console) as bar:
        samples = bar.add_task("Learning", total=len(order))
        for number, labels in enumerate(tasks):
            chosen = order[task_numbers == number]
            client.learn_stream(
                batches(dataset.x_train[chosen], dataset.y_train[chosen], BATCH_SIZE),
                on_receipt=lambda receipt: bar.update(samples, completed=receipt.samples_seen),
            )
            name = f"task {number + 1}"
            experts = len(client.status().experts)
            console.print(plain(f"{name}: {some(labels)}; experts: {experts}"))

            results = [_test(client, dataset, task) for task in tasks[: number + 1]]
            accuracies = [_accuracy(is_right) for is_right in results]
            later_tasks = [""] * (len(tasks) - len(results))
            overall = _accuracy(np.concatenate(results))
            rows.append([name, experts, *accuracies, *later_tasks, overall])
    return rows


def _test(client: Client, dataset: Dataset, labels: Any) -> np.ndarray:
    """Return whether each test sample of these labels is answered rightly."""
    chosen = np.isin(dataset.y_test, labels)
    if not chosen.any():
        return np.zeros(0, bool)
    answers = client.predict(as_batch(dataset.x_test[chosen])).labels
    truths = dataset.y_test[chosen].tolist()
    return np.array([answer == truth for answer, truth in zip(answers, truths, strict=True)])


def _accuracy(is_right: np.ndarray) -> str:
    return percent(float(is_right.mean()) if len(is_right) else None)
