"""The numbering by which a daemon recognises a write that is sent again."""

import os
import uuid
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager

from sedem_client.v1 import sedem_pb2 as pb


class Producer:
    """A named sender, which numbers its writes from 1."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._sequence = 0

    def stamp(self, origin: pb.Origin) -> None:
        """Give a write's origin this producer's name and its next number."""
        self._sequence += 1
        origin.producer = self._name
        origin.sequence = self._sequence


class Producers:
    """A pool of producers.

    A producer's writes must arrive in order, so calls that overlap each borrow their own.
    """

    def __init__(self) -> None:
        # Each process has its own, or a forked child's writes would be taken for resends.
        self._idle: defaultdict[int, deque[Producer]] = defaultdict(deque)

    @contextmanager
    def borrow(self, name: str | None = None) -> Iterator[Producer]:
        """Lend a producer. A named one counts from 1, so that a stream that is rerun resumes."""
        if name is not None:
            yield Producer(name)
            return
        idle = self._idle[os.getpid()]
        try:
            producer = idle.pop()
        except IndexError:
            producer = Producer(uuid.uuid4().hex)
        try:
            yield producer
        finally:
            idle.append(producer)
