"""A thread cannot be cancelled, so long work asks between its parts whether it is still wanted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from sedem_stream.errors import Refusal

_is_abandoned: ContextVar[Callable[[], bool]] = ContextVar("is_abandoned", default=lambda: False)


class Abandoned(Refusal):
    """Nobody waits for the result any more."""


@contextmanager
def interruptible(is_abandoned: Callable[[], bool]) -> Iterator[None]:
    """Only for work that can be dropped halfway."""
    token = _is_abandoned.set(is_abandoned)
    try:
        stop_if_abandoned()
        yield
    finally:
        _is_abandoned.reset(token)


def stop_if_abandoned() -> None:
    """Outside `interruptible`, this does nothing."""
    if _is_abandoned.get()():
        raise Abandoned("the caller has gone")
