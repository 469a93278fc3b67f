"""The edge: a batch is checked here, once, and each of its fields becomes one tensor."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sedem_client.batch import Batch, MalformedBatch
from sedem_client.values import TooManyCells, as_batch
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.features.inputs.schema import Schema
from sedem_stream.settings import Settings

__all__ = ["Schema", "read_batch", "refusing_malformed"]


@contextmanager
def refusing_malformed() -> Iterator[None]:
    try:
        yield
    except TooManyCells as error:
        raise LimitExceeded(str(error)) from None
    except MalformedBatch as error:
        raise InvalidInput(str(error)) from None


@refusing_malformed()
def read_batch(x: Any, settings: Settings) -> Batch:
    """`x` is a batch already, or whatever a client takes."""
    return as_batch(x, settings.max_batch_values // 2)
