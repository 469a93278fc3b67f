"""Checking a batch, and decoding each of its fields into one tensor.

Start with `schema.Schema` and `layout.Layout`. Each kind of input has a module with its layout:
`vectors`, `images`, `texts`, `tables` and `counts`. `columns` reads any of the first three from a
table's cells, and `choice` picks the layouts of a new model.
"""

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
    """Turn the client library's errors about a batch into the daemon's refusals."""
    try:
        yield
    except TooManyCells as error:
        raise LimitExceeded(str(error)) from None
    except MalformedBatch as error:
        raise InvalidInput(str(error)) from None


@refusing_malformed()
def read_batch(x: Any, settings: Settings) -> Batch:
    """Make a batch of anything that a client takes. A `Batch` is returned as it is."""
    # A table's cell decodes to two values.
    return as_batch(x, max_cells=settings.max_batch_values // 2)
