"""The fields of a model's input, each with the layout that reads it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, cast

import torch
from torch import Tensor

from sedem_client.batch import INPUT, Array, Batch, Embeddings, Field, Photos, Table, Texts
from sedem_client.dates import date_columns
from sedem_stream.caching import cached_property
from sedem_stream.device import CPU
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.features.inputs import choice
from sedem_stream.features.inputs.columns import ColumnLayout, UnreadColumn, plain_cells
from sedem_stream.features.inputs.counts import CountsLayout
from sedem_stream.features.inputs.declared import Declaration, declaring_row
from sedem_stream.features.inputs.detection import column_kinds, marked_kinds
from sedem_stream.features.inputs.layout import Layout
from sedem_stream.features.inputs.running_numbers import running_numbers
from sedem_stream.features.inputs.tables import TableLayout, filled_columns
from sedem_stream.features.inputs.texts import TextLayout
from sedem_stream.features.inputs.user_columns import UserColumns
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.features.stems.wording import Wording
from sedem_stream.settings import Settings

# Only this many of a batch's rows are looked at to decide what its columns hold.
JUDGED_ROWS = 1024
# This leaves room for an entry about each column of the widest table.
MAX_READING_CHARACTERS = 1 << 18


@dataclass(frozen=True)
class Schema:
    """The input that a model takes: a layout for each field.

    Most models have one field, called `INPUT`. A table is split into several. Each *content
    column*, which holds texts, photos or embeddings, is a field with a stem of its own. The *plain
    columns*, which hold numbers and categories, are together the field `INPUT`.

    A model's first batch fixes its kind of input. How a table's columns are read may still change
    during the warm-up, through `revised`.
    """

    fields: dict[str, Layout]
    reading: tuple[str, ...] = ()
    """The latest `Batch.reading` that was learned: the options with which a file was read."""
    unnamed: tuple[str, ...] = ()
    """The columns that a bare list or array stands for, in a model that has since gained others."""

    @classmethod
    def of(cls, batch: Batch, settings: Settings, device: torch.device = CPU) -> "Schema":
        """Choose the schema of a model that begins with `batch`."""
        fields = batch.sent.fields
        rows = fields.get(INPUT)
        unnamed: tuple[str, ...] = ()
        if isinstance(rows, Array) and rows.columns and declaring_row(settings).columns:
            unnamed = rows.columns
            rows = Table.of_numbers(rows.columns, rows.values)
        if len(fields) == 1 and isinstance(rows, Table) and rows.columns:
            return Schema({}, batch.reading, unnamed).revised(None, rows, settings, device)
        return Schema(
            {name: choice.field_layout(field, settings, device) for name, field in fields.items()}
        )

    def __str__(self) -> str:
        described = " and ".join(map(str, self.fields.values()))
        if self._content_layouts and INPUT not in self.fields:
            return f"rows with {described}"
        return described

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(column for layout in self.fields.values() for column in layout.columns)

    @cached_property
    def dates(self) -> tuple[str, ...]:
        """The columns of dates. `columns` lists each as its parts, such as `sold (hour)`."""
        columns = set(self.columns)
        parts = [column for column in self.columns if column.endswith(")")]
        candidates = dict.fromkeys(part.rpartition(" (")[0] for part in parts)
        return tuple(name for name in candidates if columns.issuperset(date_columns(name)))

    @cached_property
    def values_per_row(self) -> int:
        return sum(layout.values_per_row for layout in self.fields.values())

    @cached_property
    def bytes_per_row(self) -> int:
        return sum(each.values_per_row * each.bytes_per_value for each in self.fields.values())

    @cached_property
    def embeds(self) -> bool:
        """Whether a pretrained stem reads any field."""
        return any(layout.stem_key for layout in self.fields.values())

    @cached_property
    def texts(self) -> dict[int, TextLayout]:
        """The layouts that read texts, by their position among the fields."""
        layouts = {}
        for index, layout in enumerate(self.fields.values()):
            reader = layout.cells if isinstance(layout, ColumnLayout) else layout
            if isinstance(reader, TextLayout):
                layouts[index] = reader
        return layouts

    @property
    def declarations(self) -> dict[str, Declaration]:
        """What each content column holds, as the setting `late_columns` would declare it."""
        return {
            column: layout.shape[0] if layout.kind == "embedding" else layout.kind
            for column, layout in self._content_layouts.items()
        }

    @cached_property
    def user_columns(self) -> UserColumns:
        return UserColumns.of(self.reading)

    def columns_of(self, *kinds: str) -> list[str]:
        """List the content columns that hold any of these kinds."""
        return [column for column, layout in self._content_layouts.items() if layout.kind in kinds]

    def has_same_layouts(self, other: "Schema") -> bool:
        """Say whether the two differ at most in the plain columns that a table has gained."""
        return self._layout_types == other._layout_types

    def kinds(self, numeric: Collection[str] = ()) -> dict[str, str]:
        """Say what each column or field holds, for Status.

        A model of format 2 does not record which columns hold numbers, so `numeric` names them.
        """
        kinds: dict[str, str] = {}
        for name, layout in self.fields.items():
            if isinstance(layout, TableLayout):
                for column in layout.columns:
                    kinds[column] = layout.kind_of(column, has_numbers=column in numeric)
            else:
                kinds |= dict.fromkeys(layout.columns or [name], layout.kind)
        for name in self.dates:
            for part in date_columns(name):
                del kinds[part]
            kinds[name] = "date"
        return kinds

    def table_of(self, batch: Batch) -> Table | None:
        """Return the batch as table rows, or None if the model does not read it as rows."""
        field = batch.fields.get(INPUT)
        match field:
            case Table() if self._takes_rows:
                return field
            case Array(values, columns) if self._takes_rows and columns:
                return Table.of_numbers(columns, values)
            case Array(values) if self.unnamed and values.shape[1:] == (len(self.unnamed),):
                return Table.of_numbers(self.unnamed, values)
            case Texts(cells) | Photos(cells) if self._column_of_bare_lists is not None:
                blank = Table.blank(len(cells), [self._column_of_bare_lists])
                return replace(blank, contents={0: list(cells)})
        return None

    def revised(
        self, earlier: Table | None, table: Table, settings: Settings, device: torch.device
    ) -> "Schema":
        """Return the schema that suits the `earlier` rows and `table`. It is often this one."""
        judged = table[:JUDGED_ROWS]
        if earlier:
            judged = Table.joined([earlier, judged])
        kinds = self._detected_kinds(judged, table, settings)

        declared = declaring_row(settings)
        undeclared = tuple(column for column in kinds if column not in declared.columns)
        unnamed = undeclared if declared.columns and len(undeclared) == 1 else self.unnamed
        kinds |= marked_kinds(declared, settings)
        fields = choice.content_layouts(kinds, self._content_layouts, table, settings, device)

        plain = judged.without(kinds)
        declared_plain = declared.without(kinds)
        if declared_plain.columns:
            plain = Table.joined([plain, declared_plain])
        if (
            not fields
            or declared_plain.columns
            or filled_columns(plain)
            or filled_columns(table.without(kinds))
        ):
            fields[INPUT] = choice.plain_layout(plain, settings, device)
        revised = Schema(fields, self.reading, unnamed)
        return self if self.has_same_layouts(revised) else revised._having_seen(plain, self.reading)

    def admit(self, batch: Batch, settings: Settings, *, may_grow: bool) -> "Schema":
        """Refuse a batch of the wrong kind or shape, before any of it is decoded.

        Return the schema that reads it. With `may_grow`, that includes a table's new columns.
        """
        given = self._split_by_field(batch, settings)
        if not self._accepts_kinds(given):
            raise InvalidInput(f"the model takes {self}, not {batch}")
        schema = self
        for name, layout in self.fields.items():
            admitted = layout.admit(given[name], settings, may_grow=may_grow)
            schema = schema._with_layout(name, admitted)
        values = len(batch) * schema.values_per_row
        if values > settings.max_batch_values:
            raise LimitExceeded(
                f"the batch decodes to {values} values; the limit is {settings.max_batch_values}, "
                "so send fewer rows at a time"
            )
        return schema._having_seen(given.get(INPUT), batch.reading) if may_grow else schema

    def embedded(self, batch: Batch, settings: Settings, *, but: Collection[str] = ()) -> Batch:
        """Add the output of the pretrained stems to an admitted batch, and drop any other stem's.

        The fields named in `but` are skipped.
        """
        if not self.embeds:
            return batch.sent
        fields = dict(batch.sent.fields)
        given = self._split_by_field(batch, settings)
        for name, layout in self.fields.items():
            if name in but or not layout.stem_key:
                continue
            embeddings = self._find_embeddings(name, batch)
            if embeddings is None:
                values = layout.embed(given[name], settings, first_row=0)
                embeddings = Embeddings(layout.stem_key, values.numpy())
            fields[_embeddings_name(name)] = embeddings
        return replace(batch, fields=fields)

    def read(
        self, batch: Batch, settings: Settings, first_row: int = 0, *, but: Collection[str] = ()
    ) -> dict[str, Tensor]:
        """Decode each field of an admitted batch into a tensor that shares no memory with it.

        A refusal counts rows from `first_row`. The fields named in `but` are skipped.
        """
        given = self._split_by_field(batch, settings)
        inputs = {}
        for name, layout in self.fields.items():
            if name in but:
                continue
            if embeddings := self._find_embeddings(name, batch):
                inputs[name] = torch.tensor(embeddings.values)
            else:
                inputs[name] = layout.read(given[name], settings, first_row)
        return inputs

    def wording(self, batch: Batch, settings: Settings) -> Wording:
        """Extract the n-grams and languages of any texts in a batch that `read` has accepted."""
        wording = Wording.blank(len(batch))
        if not self.texts:
            return wording
        given = self._split_by_field(batch, settings)
        for index, (name, layout) in enumerate(self.fields.items()):
            if of_field := layout.wording(given[name], index):
                wording = wording.beside(of_field)
        return wording

    def fit_encoder(self, inputs: dict[str, Tensor], settings: Settings) -> Encoder:
        """Fit each field's stem, without labels, on the first samples of a stream."""
        is_mixed = bool(self._content_layouts)
        encoders = {}
        for name, layout in self.fields.items():
            values = inputs[name]
            if isinstance(layout, TableLayout):
                muted = running_numbers(
                    values.cpu(), layout.columns, self.user_columns, has_other_fields=is_mixed
                )
                encoder = layout.fit_encoder(values, settings, muted)
            else:
                encoder = layout.fit_encoder(values, settings)
            encoders[name] = replace(encoder, may_be_missing=is_mixed)
        return Encoder(encoders)

    @cached_property
    def _content_layouts(self) -> dict[str, ColumnLayout]:
        """The layout of each content column, by the column's name."""
        layouts = self.fields.values()
        return {layout.column: layout for layout in layouts if isinstance(layout, ColumnLayout)}

    @cached_property
    def _layout_types(self) -> dict[str, type[Layout]]:
        return {name: type(layout) for name, layout in self.fields.items()}

    @cached_property
    def _takes_rows(self) -> bool:
        has_plain_columns = isinstance(self.fields.get(INPUT), TableLayout | CountsLayout)
        return has_plain_columns or bool(self._content_layouts)

    @cached_property
    def _column_of_bare_lists(self) -> str | None:
        """The content column that a bare list of texts or photos stands for, if there is one."""
        candidates = self.unnamed
        if not candidates and INPUT not in self.fields:
            candidates = self.columns
        if len(candidates) == 1 and candidates[0] in self._content_layouts:
            return candidates[0]
        return None

    def _detected_kinds(self, judged: Table, table: Table, settings: Settings) -> dict[str, str]:
        """Find the content columns. One that the user has called a category is never a text."""
        current = {column: layout.kind for column, layout in self._content_layouts.items()}
        return {
            column: kind
            for column, kind in column_kinds(current, judged, table, settings).items()
            if kind != "text" or not self.user_columns.includes(column, "category")
        }

    def _accepts_kinds(self, given: dict[str, Field]) -> bool:
        if given.keys() != self.fields.keys():
            return False
        return all(field.kind in self.fields[name].accepted_kinds for name, field in given.items())

    def _with_layout(self, name: str, layout: Layout) -> "Schema":
        if layout is self.fields[name]:
            return self
        return replace(self, fields=self.fields | {name: layout})

    def _having_seen(self, plain: Any, reading: tuple[str, ...]) -> "Schema":
        """Record a learned batch's `reading`, and what its `plain` columns turn out to hold."""
        schema = self
        if reading and reading != self.reading:
            if sum(map(len, reading)) + len(reading) > MAX_READING_CHARACTERS:
                raise LimitExceeded(f"the reading has over {MAX_READING_CHARACTERS} characters")
            schema = replace(self, reading=reading)
        layout = self.fields.get(INPUT)
        if not isinstance(layout, TableLayout):
            return schema
        return schema._with_layout(INPUT, layout.having_seen(plain, schema.user_columns))

    def _find_embeddings(self, name: str, batch: Batch) -> Embeddings | None:
        """Return what the field's own pretrained stem has already made of the batch, if any."""
        found = batch.fields.get(_embeddings_name(name))
        if isinstance(found, Embeddings) and found.stem == self.fields[name].stem_key:
            return found
        return None

    def _split_by_field(self, batch: Batch, settings: Settings) -> dict[str, Field]:
        """Return the part of the batch that each layout is to read, by the name of its field."""
        fields = batch.sent.fields
        if len(fields) > 1:
            return fields
        table = self.table_of(batch)
        if table is None:
            return {name: self._unwrap_lone_column(field) for name, field in fields.items()}
        if not self._content_layouts and not table.contents:
            return fields
        plain = table.without(self._content_layouts)
        if batch.late_columns:
            plain = self._without_late_columns(plain, batch.late_columns)
        plain = plain_cells(plain, self.columns, settings)
        if INPUT not in self.fields:
            unknown = filled_columns(plain)
            if unknown:
                raise UnreadColumn(f"the model takes {self}, and no column {unknown[0]!r}")
        return {name: plain if name == INPUT else table for name in self.fields}

    def _without_late_columns(self, table: Table, late: tuple[str, ...]) -> Table:
        """Drop the late columns that the model cannot read until it is rebuilt."""
        if INPUT not in self.fields:
            return table.without(late)
        with_contents = {table.columns[index] for index in table.contents}
        return table.without(with_contents.intersection(late))

    def _unwrap_lone_column(self, field: Field) -> Field:
        """Turn rows of one column into bare texts or photos, if that is what the model takes."""
        if isinstance(field, Table) and len(field.columns) == 1 and INPUT in self.fields:
            cells = field.column(field.columns[0])
            accepted = self.fields[INPUT].accepted_kinds
            if "texts" in accepted and all(isinstance(cell, str | None) for cell in cells):
                return Texts([str(cell or "") for cell in cells])
            if "photos" in accepted and all(isinstance(cell, bytes) for cell in cells):
                return Photos(cast(list[bytes], cells))
        return field


def _embeddings_name(name: str) -> str:
    return f"{name}, embedded"
