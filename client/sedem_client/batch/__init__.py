"""A batch of samples, as named fields that each hold one part of every sample.

Callers' values and requests become a `Batch` once. It is queued, logged and read by the stems as it
is. A new kind of input is a further kind of `Field`.
"""

from sedem_client.batch.batch import INPUT, Batch
from sedem_client.batch.fields import (
    Array,
    Embeddings,
    Field,
    MalformedBatch,
    Photos,
    Texts,
    require_shape,
)
from sedem_client.batch.table import NO_CATEGORY, Content, Table, Text

__all__ = [
    "INPUT",
    "NO_CATEGORY",
    "Array",
    "Batch",
    "Content",
    "Embeddings",
    "Field",
    "MalformedBatch",
    "Photos",
    "Table",
    "Text",
    "Texts",
    "require_shape",
]
