"""A caller that times health checks and small predictions while other callers load the daemon.

It runs in a process of its own, so that the senders of large requests cannot hold it up.
"""

import math
import multiprocessing
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from sedem_client import Client, SedemError

PAUSE_SECONDS = 0.02
CALL_TIMEOUT_SECONDS = 30.0


@dataclass
class Delays:
    """The longest wait for each kind of call, in seconds. A failed call counts as infinite."""

    health: float = 0.0
    prediction: float = 0.0


@contextmanager
def watching(address: str) -> Iterator[Delays]:
    """Time calls while the block runs. The delays are filled in as it ends."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_watch, args=(address, theirs), daemon=True)
    process.start()
    theirs.close()
    ours.recv()
    delays = Delays()
    try:
        yield delays
    finally:
        ours.send("stop")
        delays.health, delays.prediction = ours.recv()
        process.join()


def _watch(address: str, pipe: Any) -> None:
    x = np.eye(8)
    stop = threading.Event()
    with (
        Client(address, "bystander", retry_for=0, timeout=CALL_TIMEOUT_SECONDS) as client,
        ThreadPoolExecutor(2) as pool,
    ):
        client.learn(x, [0, 1] * 4)
        client.predict(x[:1])
        health = pool.submit(_longest_wait, lambda: client.wait_until_ready(0), stop)
        prediction = pool.submit(_longest_wait, lambda: client.predict(x[:1]), stop)
        pipe.send("ready")
        try:
            pipe.recv()
        finally:
            stop.set()
    pipe.send((health.result(), prediction.result()))


def _longest_wait(call: Callable[[], object], stop: threading.Event) -> float:
    longest = 0.0
    while not stop.wait(PAUSE_SECONDS):
        began = time.monotonic()
        try:
            call()
        except SedemError:
            longest = math.inf
        longest = max(longest, time.monotonic() - began)
    return longest
