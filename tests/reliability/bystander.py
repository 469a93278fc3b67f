"""A caller who checks health and asks a small model, in a process that no sender can hold up."""

import multiprocessing
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from sedem_client import Client, SedemError

PAUSE_SECONDS = 0.02
PATIENCE_SECONDS = 30.0


@dataclass
class Delays:
    """The longest of each, in seconds. A call that failed counts as infinite."""

    health: float = 0.0
    prediction: float = 0.0


@contextmanager
def watching(address: str) -> Iterator[Delays]:
    """The delays are filled in as the block ends."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_watch, args=(address, theirs), daemon=True)
    process.start()
    theirs.close()
    ours.recv()
    try:
        yield (delays := Delays())
    finally:
        ours.send("stop")
        delays.health, delays.prediction = ours.recv()
        process.join()


def _watch(address: str, pipe: Any) -> None:
    x, longest, stop = np.eye(8), [0.0, 0.0], threading.Event()

    def repeat(place: int, call: Callable[[], object]) -> None:
        while not stop.wait(PAUSE_SECONDS):
            began = time.monotonic()
            try:
                call()
            except SedemError:
                began = -np.inf
            longest[place] = max(longest[place], time.monotonic() - began)

    with Client(address, "bystander", retry_for=0, timeout=PATIENCE_SECONDS) as client:
        client.learn(x, [0, 1] * 4)
        client.predict(x[:1])
        calls = lambda: client.wait_until_ready(0), lambda: client.predict(x[:1])
        threads = [threading.Thread(target=repeat, args=each) for each in enumerate(calls)]
        for thread in threads:
            thread.start()
        pipe.send("ready")
        try:
            pipe.recv()
        finally:
            stop.set()
        for thread in threads:
            thread.join()
    pipe.send(longest)
