"""A class-ordered stream, learned by this checkout and by another, such as the last release's.

python -m benchmarks.beside_checkout PATH [--data cifar10] [--fraction 1]

Each learns in a process of its own, on one thread. They take turns batch by batch, so that whatever
else the machine does slows both alike. The cost is CPU time.
"""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import click
import numpy as np

BATCH, PER_TASK = 256, 2


# `sedem_stream` is imported late throughout, since each process must find its own.
def _enter(checkout: Path) -> None:
    sys.path[:0] = [str(checkout), str(checkout / "client")]


@cache
def _learner() -> Any:
    import torch

    from sedem_stream.learner import Learner, preset

    torch.set_num_threads(1)
    return Learner(preset(), torch.device("cpu"))


def _seconds_to_learn(x: Any, labels: Any) -> float:
    learner, start = _learner(), time.process_time()
    learner.learn(learner.accept(x, labels))
    return time.process_time() - start


def _answers(x: Any) -> Any:
    return _learner().snapshot().predict(x).labels


@click.command()
@click.argument("other", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--data", default="cifar10", help="As for `sedem bench`.")
@click.option("--fraction", default=1.0, help="The share of the stream to learn.")
def main(other: Path, data: str, fraction: float) -> None:
    from sedem_stream.datasets import as_batch, batches, load, split_order

    if not (other / "sedem_stream").is_dir():
        raise click.BadParameter(f"{other} is no checkout of sedem-stream")
    dataset, spawn = load(data).thinned(fraction), multiprocessing.get_context("spawn")
    order = split_order(dataset.y_train, PER_TASK)
    checkouts = Path(__file__).parents[1], other.resolve()
    with ExitStack() as stack:
        pools = [
            stack.enter_context(ProcessPoolExecutor(1, spawn, _enter, (c,))) for c in checkouts
        ]
        seconds = np.zeros(len(pools))
        for batch in batches(dataset.x_train[order], dataset.y_train[order], BATCH):
            seconds += [pool.submit(_seconds_to_learn, *batch).result() for pool in pools]
        for checkout, pool, took in zip(checkouts, pools, seconds, strict=True):
            is_right = pool.submit(_answers, as_batch(dataset.x_test)).result() == dataset.y_test
            click.echo(f"{checkout}: {took:.1f} CPU seconds, accuracy {100 * is_right.mean():.2f}")
    click.echo(f"Ratio of times: {seconds[0] / seconds[1]:.3f}")


if __name__ == "__main__":
    main()
