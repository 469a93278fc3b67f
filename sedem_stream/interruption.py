"""Stopping long work only where that is safe.

A thread cannot be cancelled, so long work asks between its parts whether it is still wanted.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from sedem_stream.errors import Refusal

_is_abandoned: ContextVar[Callable[[], bool]] = ContextVar("is_abandoned", default=lambda: False)


class Abandoned(Refusal):
    """Nobody waits for the result any more."""


@contextmanager
def interruptible(is_abandoned: Callable[[], bool]) -> Iterator[None]:
    """Let `stop_if_abandoned` end the block once `is_abandoned` returns true.

    Use it only for work that can be dropped halfway.
    """
    token = _is_abandoned.set(is_abandoned)
    try:
        stop_if_abandoned()
        yield
    finally:
        _is_abandoned.reset(token)


def stop_if_abandoned() -> None:
    """Raise `Abandoned` if the caller has gone. Outside `interruptible`, do nothing."""
    if _is_abandoned.get()():
        raise Abandoned("the caller has gone")


@contextmanager
def ctrl_c_deferred() -> Iterator[None]:
    """Hold Ctrl-C back until the block has ended. A second one is not held back."""
    handler = signal.getsignal(signal.SIGINT)
    # Python runs a signal's handler on the main thread alone.
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    is_pressed = False

    def hold_back(*_: object) -> None:
        nonlocal is_pressed
        is_pressed = True
        signal.signal(signal.SIGINT, handler)

    signal.signal(signal.SIGINT, hold_back)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if is_pressed:
        handler(signal.SIGINT, None)
