"""The numbering by which a daemon recognises a write that is sent again."""

import os
import uuid
from collections import defaultdict, deque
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
        # By process: a forked child that shared a producer would have its writes taken for resends.
        self._idle: defaultdict[int, deque[Producer]] = defaultdict(deque)

    @contextmanager
    def borrow(self, name: str | None = None) -> Iterator[Producer]:
        """A named producer counts from 1, so that a stream that is run again resumes."""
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
