"""Checking a caller's batch against the model's schema, before any of it is learned.

During the warm-up, a table's schema may still change: a column of numbers may turn out to hold
categories, or a column of categories to hold texts. So the first rows are kept as they were sent,
and are read again under the new schema.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from sedem_client.batch import INPUT, Batch, Table
from sedem_client.targets import Target
from sedem_stream.features.inputs import Schema
from sedem_stream.features.inputs.schema import JUDGED_ROWS
from sedem_stream.features.stems.wording import Wording
from sedem_stream.learner.stream.batcher import StepBatcher
from sedem_stream.learner.stream.rows import Rows
from sedem_stream.settings import Settings

Inputs = dict[str, Tensor]

# A batch that decodes to more than this, as a few cells of a wide table may, is learned in parts.
WHOLE_BYTES = 1 << 26
PART_BYTES = 1 << 25
# Past this many cells, a model's first rows are not kept, and how it reads their columns is final.
MOST_WARMUP_CELLS = 1 << 22


@dataclass(frozen=True)
class LabelledBatch:
    """A batch that has passed every check."""

    schema: Schema
    samples: Batch
    """The batch as it was sent, plus the embeddings of the model's pretrained stems.

    This is what the log keeps, so recovery runs no pretrained network."""
    parts: Iterable[Inputs]
    """Its inputs as tensors, in one part unless they are very large."""
    labels: list[Target]
    wording: Wording
    features: Tensor | None = None
    """Its features, if they were made ahead of its turn."""
    earlier: Rows | None = None
    """The samples before it, read again, if the batch changes how columns are read."""


@dataclass(frozen=True)
class Admission:
    """Decides under which schema a batch is read. It changes nothing."""

    settings: Settings
    device: torch.device
    batcher: StepBatcher | None
    """It is None until the model has its first sample."""
    given_schema: Schema | None
    """A schema that the first samples must follow, as in a rebuild."""

    def schema_for(self, batch: Batch) -> Schema:
        """Return the schema that admits `batch`, or refuse the batch's shape."""
        if self.batcher is None:
            schema = self.given_schema or Schema.of(batch, self.settings, self.device)
        else:
            schema = self._revised(self.batcher, batch)
        return schema.admit(batch, self.settings, may_grow=True)

    def reread_warmup(self, schema: Schema) -> Rows | None:
        """Read the samples so far under `schema`. Return None if it reads them as before."""
        batcher = self.batcher
        if not (batcher and batcher.warmup) or schema.has_same_layouts(batcher.schema):
            return None
        rows = batcher.warmup
        assert rows.table
        # Only the table's own field is read again. A photo's or a text's input stays valid.
        names = (schema.fields.keys() & rows.inputs.keys()) - {INPUT}
        unchanged = {name: rows.inputs[name] for name in names}
        samples = schema.embedded(Batch.of(rows.table), self.settings, but=unchanged)
        inputs = unchanged | schema.read(samples, self.settings, but=unchanged)
        return replace(rows, inputs=inputs, wording=schema.wording(samples, self.settings))

    def table_to_keep(self, batch: LabelledBatch) -> Table | None:
        """Return the batch's cells as they were sent, if they may have to be read again."""
        is_undecided = self.batcher.is_undecided if self.batcher else not self.given_schema
        rows_so_far = len(self._warmup_table or ()) + len(batch.labels)
        if not is_undecided or rows_so_far >= self.settings.warmup:
            return None
        table = batch.schema.table_of(batch.samples)
        if not table:
            return None
        table = table.without(batch.schema.columns_of("photo", "embedding"))
        return table if self._has_room_for(table) else None

    def _revised(self, batcher: StepBatcher, batch: Batch) -> Schema:
        """Reconsider the kinds of a table's columns, while the warm-up lasts."""
        schema = batcher.schema
        table = schema.table_of(batch) if batcher.is_undecided else None
        if table and self._has_room_for(table[:JUDGED_ROWS]):
            return schema.revised(self._warmup_table, table, self.settings, self.device)
        return schema

    def _has_room_for(self, table: Table) -> bool:
        earlier = self._warmup_table
        columns = {*table.columns, *(earlier.columns if earlier else ())}
        rows = len(earlier or ()) + len(table)
        return rows * len(columns) <= MOST_WARMUP_CELLS

    @property
    def _warmup_table(self) -> Table | None:
        return self.batcher.warmup.table if self.batcher and self.batcher.warmup else None


def decode_in_parts(batch: Batch, schema: Schema, settings: Settings) -> Iterable[Inputs]:
    """Turn a batch into tensors, or refuse a bad value. A large batch is decoded lazily."""
    if len(batch) * schema.bytes_per_row <= WHOLE_BYTES:
        return [schema.read(batch, settings)]
    rows = max(PART_BYTES // schema.bytes_per_row, 1)

    def parts() -> Iterator[Inputs]:
        for start in range(0, len(batch), rows):
            yield schema.read(batch[start : start + rows], settings, start)

    for _ in parts():
        pass  # A bad value anywhere must refuse the batch before any of it is learned.
    return parts()
