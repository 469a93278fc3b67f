"""The fields of a model's input, each with the layout that reads it."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from sedem_client.batch import INPUT, Array, Batch, Embeddings, Field, Photos, Table, Texts
from sedem_client.dates import date_columns
from sedem_stream.caching import cached_property
from sedem_stream.device import CPU
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.features.inputs import detection
from sedem_stream.features.inputs.columns import ColumnLayout, UnreadColumn, plain_cells
from sedem_stream.features.inputs.counts import CountsLayout
from sedem_stream.features.inputs.declared import Declaration, declaring_row
from sedem_stream.features.inputs.images import ImageLayout
from sedem_stream.features.inputs.layout import Layout
from sedem_stream.features.inputs.running_numbers import running_numbers
from sedem_stream.features.inputs.tables import TableLayout, filled_columns
from sedem_stream.features.inputs.texts import TextLayout
from sedem_stream.features.inputs.told import ToldColumns
from sedem_stream.features.inputs.vectors import VectorLayout
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.features.stems.wording import Wording
from sedem_stream.settings import NO_TEXT, Settings

# Each kind of field, with the layout that it starts. A table's columns decide for it.
LAYOUTS: dict[str, Any] = {
    "vectors": VectorLayout,
    "flat images": VectorLayout,
    "images": ImageLayout,
    "photos": ImageLayout,
    "texts": TextLayout,
    "table": TableLayout,
    "frame": TableLayout,
}
# So many of a batch's rows have a say in what its columns hold.
JUDGED_ROWS = 1024
# The most columns with a stem of their own, and their total width as so many of the widest vector.
# The selector's memory grows as its square, and packed n-grams can tell only 8 fields apart.
MOST_STEMS, WIDEST_ROW = 8, 2
# Room for an entry about each column of the widest table.
MOST_READING = 1 << 18


@dataclass(frozen=True)
class Schema:
    """A model's first batch fixes its kind of input, and its first rows how each column is read.

    Texts, photos and embeddings in rows are a field for each column. The other columns are one.
    """

    fields: dict[str, Layout]
    reading: tuple[str, ...] = ()
    """That of the latest batch that had one."""
    unnamed: tuple[str, ...] = ()
    """With late columns: those that a bare list or array stood for before, and so still does."""

    @classmethod
    def of(cls, batch: Batch, settings: Settings, device: torch.device = CPU) -> "Schema":
        fields = batch.sent.fields
        table = fields.get(INPUT)
        blank = Schema({}, batch.reading)
        if isinstance(table, Array) and table.columns and declaring_row(settings).columns:
            blank = replace(blank, unnamed=table.columns)
            table = Table.of_numbers(table.columns, table.values)
        if len(fields) == 1 and isinstance(table, Table) and table.columns:
            return blank.revised(None, table, settings, device)
        return Schema(
            {name: _first_layout(each, settings, device) for name, each in fields.items()}
        )

    def __str__(self) -> str:
        described = " and ".join(map(str, self.fields.values()))
        return f"rows with {described}" if self._own and INPUT not in self.fields else described

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(column for layout in self.fields.values() for column in layout.columns)

    @cached_property
    def dates(self) -> tuple[str, ...]:
        """The columns of dates. Each is among `columns` as its parts."""
        columns = set(self.columns)
        names = (column.rpartition(" (")[0] for column in self.columns if column.endswith(")"))
        return tuple(n for n in dict.fromkeys(names) if columns.issuperset(date_columns(n)))

    @cached_property
    def bytes_per_row(self) -> int:
        return sum(each.values_per_row * each.bytes_per_value for each in self.fields.values())

    @cached_property
    def embeds(self) -> bool:
        """Whether a pretrained stem reads any of it."""
        return any(layout.stem_key for layout in self.fields.values())

    @property
    def texts(self) -> dict[int, TextLayout]:
        """The layouts that read texts, by their place among the fields."""
        fields = self.fields.values()
        cells = (each.cells if isinstance(each, ColumnLayout) else each for each in fields)
        return {place: each for place, each in enumerate(cells) if isinstance(each, TextLayout)}

    def columns_of(self, *kinds: str) -> list[str]:
        return [column for column, layout in self._own.items() if layout.kind in kinds]

    @property
    def declarations(self) -> dict[str, Declaration]:
        """What each column with a stem of its own holds."""
        return {
            column: layout.shape[0] if layout.kind == "embedding" else layout.kind
            for column, layout in self._own.items()
        }

    @cached_property
    def told(self) -> ToldColumns:
        return ToldColumns.of(self.reading)

    def reads_as(self, other: "Schema") -> bool:
        """Whether the two differ at most in the numbers and categories that a table has gained."""
        if other is self:
            return True
        mine, others = ({n: type(each) for n, each in s.fields.items()} for s in (self, other))
        return mine == others

    def kinds(self, numeric: Collection[str] = ()) -> dict[str, str]:
        """What each column or field holds. Of a table's columns, the `numeric` hold numbers."""
        kinds = dict[str, str]()
        for name, layout in self.fields.items():
            if isinstance(layout, TableLayout):
                kinds |= {c: layout.kind_of(c, has_numbers=c in numeric) for c in layout.columns}
            else:
                kinds |= dict.fromkeys(layout.columns or [name], layout.kind)
        for name in self.dates:
            for part in date_columns(name):
                del kinds[part]
            kinds[name] = "date"
        return kinds

    def table_of(self, batch: Batch) -> Table | None:
        """The batch as rows, if the model takes rows. A lone column's cells can stand for them."""
        field = batch.fields.get(INPUT)
        sole = self.unnamed or (self.columns if INPUT not in self.fields else ())
        takes_rows = self._own or isinstance(self.fields.get(INPUT), TableLayout | CountsLayout)
        match field:
            case Table() if takes_rows:
                return field
            case Array(values, columns) if takes_rows and columns:
                return Table.of_numbers(columns, values)
            case Array(values) if self.unnamed and values.shape[1:] == (len(self.unnamed),):
                return Table.of_numbers(self.unnamed, values)
            case Texts(cells) | Photos(cells) if len(sole) == 1 and sole[0] in self._own:
                blank = Table.blank(len(cells), sole)
                return Table(sole, blank.numbers, blank.codes, (), {0: list(cells)})
        return None

    def revised(
        self, earlier: Table | None, table: Table, settings: Settings, device: torch.device
    ) -> "Schema":
        """For a stream that began with the `earlier` rows; itself if it reads them as it should."""
        judged = Table.joined([earlier, table[:JUDGED_ROWS]]) if earlier else table[:JUDGED_ROWS]
        held = {column: layout.kind for column, layout in self._own.items()}
        kinds = detection.column_kinds(held, judged, table, settings)
        # Whatever their strings look like, these columns are read as their user has said.
        kinds = {
            column: kind
            for column, kind in kinds.items()
            if kind != "text" or not self.told.includes(column, "category")
        }
        declared = declaring_row(settings)
        early = tuple(column for column in kinds if column not in declared.columns)
        unnamed = early if declared.columns and len(early) == 1 else self.unnamed
        kinds |= detection.column_kinds({}, declared, declared, settings)
        kinds = dict(sorted(kinds.items()))
        if len(kinds) > MOST_STEMS:
            raise LimitExceeded(
                f"{len(kinds)} columns hold texts, photos or embeddings; the limit is {MOST_STEMS}"
            )

        fields, rest = dict[str, Layout](), judged.without(list(kinds))
        for column, kind in kinds.items():
            name = f"{column} ({kind})"
            fields[name] = self.fields.get(name) or ColumnLayout.for_column(
                declared if column in declared.columns else table, column, kind, settings, device
            )
        width = sum(math.prod(cast(ColumnLayout, each).shape) for each in fields.values())
        if width > (widest := WIDEST_ROW * settings.max_vector_width):
            raise LimitExceeded(
                f"columns {', '.join(map(repr, kinds))} come to {width} features; the limit is "
                f"{widest}, so leave one out, or choose narrower stems"
            )
        late_plain = declared.without(list(kinds))
        if late_plain.columns:
            rest = Table.joined([rest, late_plain])
        if (
            not fields
            or late_plain.columns
            or filled_columns(rest)
            or filled_columns(table.without(list(kinds)))
        ):
            is_sparse = settings.text_stem != NO_TEXT and detection.are_counts(rest)
            fields[INPUT] = (CountsLayout if is_sparse else TableLayout).of(rest, settings, device)
        revised = Schema(fields, self.reading, unnamed)
        return self if self.reads_as(revised) else revised._having_seen(rest, self.reading)

    def admit(self, batch: Batch, settings: Settings, *, may_grow: bool) -> "Schema":
        """Refuse a batch of the wrong kind or shape, before any of it is decoded.

        With `may_grow`, a table may bring new columns, which the result then includes.
        """
        given = self._arranged(batch, settings)
        if given.keys() != self.fields.keys() or any(
            given[name].kind not in layout.kinds for name, layout in self.fields.items()
        ):
            raise InvalidInput(f"the model takes {self}, not {batch}")
        fields = {
            name: layout.admit(given[name], settings, may_grow=may_grow)
            for name, layout in self.fields.items()
        }
        values = len(batch) * sum(layout.values_per_row for layout in fields.values())
        if values > settings.max_batch_values:
            raise LimitExceeded(
                f"the batch decodes to {values} values; the limit is {settings.max_batch_values}, "
                "so send fewer rows at a time"
            )
        is_same = all(layout is self.fields[name] for name, layout in fields.items())
        schema = self if is_same else replace(self, fields=fields)
        return schema._having_seen(given.get(INPUT), batch.reading) if may_grow else schema

    def embedded(self, batch: Batch, settings: Settings, *, but: Collection[str] = ()) -> Batch:
        """An admitted batch with the output of this schema's pretrained stems, and of no others."""
        if not self.embeds:
            return batch.sent
        fields, given = dict(batch.sent.fields), self._arranged(batch, settings)
        for name, layout in self.fields.items():
            if (key := layout.stem_key) and name not in but:
                fields[_embedded(name)] = self._embeddings(name, batch) or Embeddings(
                    key, layout.embed(given[name], settings, 0).numpy()
                )
        return replace(batch, fields=fields)

    def read(
        self, batch: Batch, settings: Settings, first_row: int = 0, *, but: Collection[str] = ()
    ) -> dict[str, Tensor]:
        """Decode an admitted batch, or its rows from `first_row`, into memory of its own."""
        given, inputs = self._arranged(batch, settings), {}
        for name in (name for name in self.fields if name not in but):
            if found := self._embeddings(name, batch):
                inputs[name] = torch.tensor(found.values)
            else:
                inputs[name] = self.fields[name].read(given[name], settings, first_row)
        return inputs

    def wording(self, batch: Batch, settings: Settings) -> Wording:
        """Read the n-grams and the languages of any texts in a batch that `read` has passed."""
        wording = Wording.blank(len(batch))
        if not any(layout.kind == "text" for layout in self.fields.values()):
            return wording
        given = self._arranged(batch, settings)
        for place, (name, layout) in enumerate(self.fields.items()):
            if own := layout.wording(given[name], place):
                wording = wording.beside(own)
        return wording

    def fit_encoder(self, inputs: dict[str, Tensor], settings: Settings) -> Encoder:
        """Fit, without labels, on the first samples of a stream."""
        is_mixed = bool(self._own)
        encoders = {}
        for name, layout in self.fields.items():
            values = inputs[name]
            if isinstance(layout, TableLayout):
                muted = running_numbers(
                    values.cpu(), layout.columns, self.told, has_other_fields=is_mixed
                )
                encoder = layout.fit_encoder(values, settings, muted)
            else:
                encoder = layout.fit_encoder(values, settings)
            encoders[name] = replace(encoder, may_be_missing=is_mixed)
        return Encoder(encoders)

    @cached_property
    def _own(self) -> dict[str, ColumnLayout]:
        """The columns that have a stem of their own."""
        return {
            each.column: each for each in self.fields.values() if isinstance(each, ColumnLayout)
        }

    def _having_seen(self, field: Any, reading: tuple[str, ...]) -> "Schema":
        """With what a batch that is to be learned tells of how its cells and its file are read."""
        schema = self
        if reading and reading != self.reading:
            if sum(map(len, reading)) + len(reading) > MOST_READING:
                raise LimitExceeded(f"the reading has over {MOST_READING} characters")
            schema = replace(self, reading=reading)
        layout = self.fields.get(INPUT)
        if not isinstance(layout, TableLayout):
            return schema
        seen = layout.having_seen(field, schema.told)
        return schema if seen is layout else replace(schema, fields=self.fields | {INPUT: seen})

    def _embeddings(self, name: str, batch: Batch) -> Embeddings | None:
        found = batch.fields.get(_embedded(name))
        if isinstance(found, Embeddings) and found.stem == self.fields[name].stem_key:
            return found
        return None

    def _arranged(self, batch: Batch, settings: Settings) -> dict[str, Field]:
        """What each layout is to read."""
        fields = batch.sent.fields
        if len(fields) > 1:
            return fields
        if (table := self.table_of(batch)) is None:
            return {name: self._unwrapped(field) for name, field in fields.items()}
        if not self._own and not table.contents:
            return fields
        rest = table.without(list(self._own))
        if batch.late_columns:
            rest = self._without_late(rest, batch.late_columns)
        rest = plain_cells(rest, self.columns, settings)
        if INPUT not in self.fields and (unknown := filled_columns(rest)):
            raise UnreadColumn(f"the model takes {self}, and no column {unknown[0]!r}")
        return {name: rest if name == INPUT else table for name in self.fields}

    def _without_late(self, rest: Table, late: tuple[str, ...]) -> Table:
        """A model that has been rebuilt with a field of plain columns reads the plain ones."""
        if INPUT not in self.fields:
            return rest.without(late)
        with_contents = {rest.columns[place] for place in rest.contents}
        return rest.without(with_contents.intersection(late))

    def _unwrapped(self, field: Field) -> Field:
        """A model of texts or of photos also takes them as rows of one column."""
        if isinstance(field, Table) and len(field.columns) == 1 and INPUT in self.fields:
            cells, kinds = field.column(field.columns[0]), self.fields[INPUT].kinds
            if "texts" in kinds and all(isinstance(cell, str | None) for cell in cells):
                return Texts([str(cell or "") for cell in cells])
            if "photos" in kinds and all(isinstance(cell, bytes) for cell in cells):
                return Photos(cast(list[bytes], cells))
        return field


def _embedded(name: str) -> str:
    return f"{name}, embedded"


def _first_layout(field: Any, settings: Settings, device: torch.device) -> Layout:
    # So many numbers with no gap are an embedding, which is better learned as it is.
    is_wide = field.kind == "frame" and len(field.columns) >= settings.wide_vector
    is_embedding = is_wide and not np.isnan(field.values).any()
    return LAYOUTS["vectors" if is_embedding else field.kind].of(field, settings, device)
