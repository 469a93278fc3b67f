"""The numbering by which a daemon recognises a write that is sent again."""

import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from sedem_client.v1 import sedem_pb2 as pb


class Producer:
    def __init__(self, name: str) -> None:
        self._name = name
        self._sequence = 0

    def next_origin(self) -> pb.Origin:
        self._sequence += 1
        return pb.Origin(producer=self._name, sequence=self._sequence)


class Producers:
    """A producer's writes must arrive in order, so calls that overlap each borrow their own."""

    def __init__(self) -> None:
        self._idle: deque[Producer] = deque()

    @contextmanager
    def borrow(self, name: str | None = None) -> Iterator[Producer]:
        """A named producer counts from 1, so that a stream that is run again resumes."""
        if name is not None:
            yield Producer(name)
            return
        try:
            producer = self._idle.pop()
        except IndexError:
            producer = Producer(uuid.uuid4().hex)
        try:
            yield producer
        finally:
            self._idle.append(producer)
