"""From a table's checked rows to the model's input: texts, photos, vectors, or cells by name."""

import math
from pathlib import Path
from typing import Any

from sedem_client import Text
from sedem_client.dates import date_columns
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.source import ReadOptions
from sedem_stream.ingest.tables import columns
from sedem_stream.ingest.tables.cells import CellType, as_written, type_of, value_of, without_unit
from sedem_stream.ingest.tables.code_columns import CodeColumns
from sedem_stream.ingest.tables.contents import EMBEDDING, PHOTO, PLAIN, TEXT, ContentColumns
from sedem_stream.ingest.tables.date_columns import cells_of, date_order, is_date_column
from sedem_stream.ingest.tables.order_columns import order_columns
from sedem_stream.ingest.tables.photo_cells import PhotoCells
from sedem_stream.ingest.tables.profile import TableProfile


class Features:
    def __init__(
        self,
        label: str | None,
        separator: str | None,
        options: ReadOptions,
        folders: tuple[Path, ...] = (),
    ) -> None:
        """Photos' paths start at one of the `folders`."""
        self._label, self._separator, self._options = label, separator, options
        self._mark = options.decimal
        self._photo_cells = PhotoCells(folders)
        self._content_columns = ContentColumns(options, self._photo_cells)
        self._code_columns = CodeColumns(options)
        self._is_date: dict[str, bool] = {}
        """A column's first values settle this, so that a pipe is read one way throughout."""
        self._contents: dict[str, str] = {}
        self._gaps: dict[str, list[float]] = {}
        """What stands for a missing embedding, to tell a new model the column's width."""
        self._vector: list[str] | None = None
        self._plain: list[str] = []
        self._written: list[str] = []
        """The columns whose cells are sent as they are written."""
        self._codes: list[str] = []
        self._measures: list[str] = []
        self._left_out: list[str] = []
        self._orders: dict[str, str] = {}
        self._sent: dict[str, str] = {}

    @property
    def texts(self) -> list[str]:
        return [name for name, kind in self._contents.items() if kind == TEXT]

    @property
    def photos(self) -> list[str]:
        return [name for name, kind in self._contents.items() if kind == PHOTO]

    @property
    def has_new_columns(self) -> bool:
        known = self._options.model_columns
        return bool(known) and not set(self._sent.values()) <= set(known)

    @property
    def found(self) -> dict[str, list[str]]:
        """What the model is to remember beside the user's options, by option."""
        return {"category": self._codes, "order": self._left_out}

    def kinds(self, profile: TableProfile) -> dict[str, str]:
        """Say how each input column is read, in the words of `Status.inputs`."""
        kinds = dict.fromkeys(self._written, "category")
        for name in self._plain:
            is_number = name in self._measures or profile.columns[name].is_numeric
            kinds[name] = "number" if is_number else "category"
        return kinds | dict.fromkeys(self._orders, "date") | self._contents

    def fit(self, profile: TableProfile, is_sorted: bool | None = None) -> None:
        """Choose how each column is read, or refuse the table. A pipe is fitted for each batch.

        `is_sorted` tells whether the rows come label by label, if that is known.
        """
        options, file = self._options, profile.name
        inputs = columns.input_columns(profile, self._label, options)
        self._left_out = order_columns(profile, inputs, is_sorted, options, self._sent.keys())
        inputs = [name for name in inputs if name not in self._left_out]
        kinds = self._content_columns.fit(profile, inputs)
        mixed = columns.told("mixed", profile, options)
        is_sole = self._content_columns.sole is not None
        self._vector = None if is_sole else columns.vector_columns(profile, list(kinds), options)
        plain = [name for name, kind in kinds.items() if kind == PLAIN]
        dates = [] if self._vector else [name for name in plain if self._has_dates(profile, name)]
        parts = {part: name for name in dates for part in date_columns(name)}
        undated = [name for name in kinds if name not in dates]
        self._sent = columns.model_column_names(file, [*undated, *parts], options)
        self._fit_plain(profile, [name for name in plain if name in self._sent])
        self._contents = {n: kind for n, kind in kinds.items() if kind != PLAIN and n in self._sent}
        self._orders = {
            name: date_order(profile, name, options, may_mix=name in mixed)
            for name in dict.fromkeys(name for part, name in parts.items() if part in self._sent)
        }
        self._mark = self._mark or profile.decimal_mark(
            self._plain, self._separator, options.usual_decimal
        )
        for name, kind in self._contents.items():
            if kind == EMBEDDING:
                profile.check_lists(name, may_lack=not is_sole)
                if not options.model_takes:
                    self._gaps[name] = [math.nan] * profile.columns[name].shapes[0][0]
            elif kind == TEXT:
                profile.check_scalars(name)
        for name in self._written:
            profile.check_scalars(name)
        for name in self._plain:
            is_told = name in self._measures
            profile.check_plain(name, self._mark or ".", may_mix=name in mixed, is_told=is_told)
            for warning in profile.warnings(name):
                options.note(warning)

    def read(self, row: dict[str, Any], place: str) -> Any:
        """One sample, or None if the row lacks its only input."""
        mark = self._mark or "."
        if (sole := self._content_columns.sole) is not None:
            x = self._content(sole, row.get(sole), place)
            # An empty text still gets its answer, so that the output has a row for each.
            if x or (x == "" and self._options.purpose != "learn"):
                return x
            self._options.note(f"left out the rows with nothing in {sole!r}")
            return None
        if self._measures:
            row = row | {name: without_unit(row.get(name))[0] for name in self._measures}
        if self._vector:
            return [value_of(row[name], mark) for name in self._vector]
        cells: dict[str, Any] = {name: value_of(row.get(name), mark) for name in self._plain}
        for name in self._written:
            cells[name] = as_written(row.get(name))
        for name, order in self._orders.items():
            cells |= cells_of(name, row.get(name), order)
        for name in self._contents:
            cells[name] = self._content(name, row.get(name), place)
        return {to: cells[name] for name, to in self._sent.items()}

    def size_of(self, x: Any) -> int:
        """Of a sample's texts and photos. The rest never decides where a batch ends."""
        cells = [x[self._sent[name]] for name in self._contents] if isinstance(x, dict) else [x]
        return sum(len(cell) for cell in cells if isinstance(cell, str | bytes))

    def without_locale(self, row: dict[str, Any]) -> dict[str, Any]:
        """Return the row with its dates and decimal commas read, as a spreadsheet respells them."""
        read: dict[str, Any] = {}
        for name, order in self._orders.items():
            parts = cells_of(name, row.get(name), order).values()
            read[name] = " ".join(str(part) for part in parts if part is not None)
        if self._mark == ",":
            read |= {name: value_of(row.get(name), ",") for name in self._plain}
        return row | read

    def photo_ids(self, row: dict[str, Any]) -> dict[str, str]:
        return {name: self._photo_cells.id_of(row.get(name)) for name in self.photos}

    def sole_photo_id(self, row: dict[str, Any]) -> str:
        """A row that is nothing but a photo is named as it would be in a folder."""
        return "" if self._content_columns.sole is None else "".join(self.photo_ids(row).values())

    def _fit_plain(self, profile: TableProfile, names: list[str]) -> None:
        codes = self._code_columns
        self._measures = columns.told("number", profile, self._options)
        self._codes = [] if self._vector else codes.fit(profile, names)
        amounts = [name for name in names if codes.keeps_amounts(name, profile.columns[name])]
        self._written = [*self._codes, *amounts]
        self._plain = [name for name in names if name not in self._written]

    def _content(self, name: str, cell: Any, place: str) -> Any:
        """A missing text or photo is an empty one, which still shows the column's kind."""
        if (kind := self._contents[name]) == EMBEDDING:
            return cell if cell and isinstance(cell, list) else self._gaps.get(name)
        if kind == TEXT:
            return Text("" if type_of(cell) is CellType.MISSING else str(cell).strip())
        try:
            return self._photo_cells.read(cell)
        except InvalidInput as error:
            self._options.note(f"{place}: no photo in {name!r}: {error}")
            return b""

    def _has_dates(self, profile: TableProfile, name: str) -> bool:
        if name in self._is_date:
            return self._is_date[name]
        answer = is_date_column(profile, name, self._options)
        if profile.columns[name].present:
            self._is_date[name] = answer
        return answer
