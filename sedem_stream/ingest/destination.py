"""The model that a source is taught to."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

import grpc

from sedem_client import Receipt, Sample, SedemError, Status, StreamBatch
from sedem_client.marks import MarkedWrites, Marks


class Destination(Protocol):
    """The methods of `Client` that an upload needs. A daemon implements them on its own core."""

    def learn_stream(
        self,
        batches: Iterable[StreamBatch],
        *,
        on_receipt: Callable[[Receipt], object],
        source: str,
    ) -> object: ...

    def samples(self, limit: int, *, ids: Any, inputs: bool = False) -> list[Sample]: ...

    def marks(self) -> MarkedWrites: ...

    def add_marks(self, marks: Marks, *, source: str) -> None: ...

    def status(self) -> Status: ...

    def create_model(self) -> None: ...


def status_if_any(model: Destination) -> Status | None:
    """Return the model's status, or None if the model does not exist."""
    try:
        return model.status()
    except SedemError as error:
        if error.code != grpc.StatusCode.NOT_FOUND:
            raise
        return None
