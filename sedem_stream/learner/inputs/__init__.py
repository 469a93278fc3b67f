"""The edge: a batch is checked here, once, and each of its fields becomes one tensor."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from sedem_client.batch import Batch, MalformedBatch
from sedem_client.values import TooManyCells, as_batch
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.learner.inputs.images import ImageLayout
from sedem_stream.learner.inputs.layout import Layout
from sedem_stream.learner.inputs.tables import TableLayout
from sedem_stream.learner.inputs.vectors import VectorLayout
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.stems.encoder import Encoder

# Each kind of field, with the layout that it starts. Nothing else in the learner lists the kinds.
LAYOUTS: dict[str, type[Layout]] = {
    "vectors": VectorLayout,
    "flat images": VectorLayout,
    "images": ImageLayout,
    "photos": ImageLayout,
    "table": TableLayout,
    "frame": TableLayout,
}


@dataclass(frozen=True)
class Schema:
    """The fields of a model's input, which its first batch fixes."""

    fields: dict[str, Layout]

    @classmethod
    def of(cls, batch: Batch, settings: Settings) -> "Schema":
        fields = batch.fields.items()
        return Schema({name: _first_layout(field, settings) for name, field in fields})

    def __str__(self) -> str:
        return " and ".join(map(str, self.fields.values()))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(column for layout in self.fields.values() for column in layout.columns)

    @property
    def bytes_per_row(self) -> int:
        return sum(each.values_per_row * each.bytes_per_value for each in self.fields.values())

    def admit(self, batch: Batch, settings: Settings, *, may_grow: bool) -> "Schema":
        """Refuse a batch of the wrong kind or shape, before any of it is decoded.

        With `may_grow`, a table may bring new columns, which the result then includes.
        """
        if batch.fields.keys() != self.fields.keys() or any(
            batch.fields[name].kind not in layout.kinds for name, layout in self.fields.items()
        ):
            raise InvalidInput(f"the model takes {self}, not {batch}")
        fields = {
            name: layout.admit(batch.fields[name], settings, may_grow=may_grow)
            for name, layout in self.fields.items()
        }
        values = len(batch) * sum(layout.values_per_row for layout in fields.values())
        if values > settings.max_batch_values:
            raise LimitExceeded(
                f"the batch decodes to {values} values; the limit is {settings.max_batch_values}, "
                "so send fewer rows at a time"
            )
        return Schema(fields)

    def read(self, batch: Batch, settings: Settings, first_row: int = 0) -> dict[str, Tensor]:
        """Decode an admitted batch, or its rows from `first_row`, into memory of its own."""
        fields = self.fields.items()
        return {name: each.read(batch.fields[name], settings, first_row) for name, each in fields}

    def fit_encoder(self, inputs: dict[str, Tensor], settings: Settings) -> Encoder:
        """Fit, without labels, on the first samples of a stream."""
        fields = self.fields.items()
        return Encoder({name: each.fit_encoder(inputs[name], settings) for name, each in fields})


def _first_layout(field: Any, settings: Settings) -> Layout:
    # So many numbers with no gap are an embedding, which is better learned as it is.
    is_wide = field.kind == "frame" and len(field.columns) >= settings.wide_vector
    is_embedding = is_wide and not np.isnan(field.values).any()
    return LAYOUTS["vectors" if is_embedding else field.kind].of(field, settings)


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
