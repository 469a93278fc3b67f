"""From a table's checked rows to the model's inputs: texts, photos, vectors, or cells by name."""

import math
from pathlib import Path
from typing import Any

from sedem_client import Text
from sedem_client.dates import date_columns
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.options import ReadOptions
from sedem_stream.ingest.tables import checks, columns
from sedem_stream.ingest.tables.cells import as_category, is_gap, value_of, without_unit
from sedem_stream.ingest.tables.code_columns import CodeColumns
from sedem_stream.ingest.tables.content_columns import EMBEDDING, PHOTO, PLAIN, TEXT, ContentColumns
from sedem_stream.ingest.tables.date_columns import date_order, date_parts, is_date_column
from sedem_stream.ingest.tables.order_columns import order_columns
from sedem_stream.ingest.tables.photo_cells import PhotoCells
from sedem_stream.ingest.tables.profile import TableProfile


class InputReader:
    """Chooses how each input column is read (`fit`), and then reads rows that way (`read`)."""

    def __init__(
        self,
        label: str | None,
        delimiter: str | None,
        options: ReadOptions,
        photo_folders: tuple[Path, ...] = (),
    ) -> None:
        """Prepare to read a table.

        Args:
            label: The labels' column, which is no input.
            delimiter: A CSV file's delimiter, which hints at its decimal mark.
            options: How the table is to be read.
            photo_folders: The folders at which the paths of photos may start.
        """
        self._label = label
        self._delimiter = delimiter
        self._options = options
        self._photo_cells = PhotoCells(photo_folders)
        self._content_columns = ContentColumns(options, self._photo_cells)
        self._code_columns = CodeColumns(options)

        # A column's first values decide these, so that a pipe is read one way throughout.
        self._decimal_mark = options.decimal
        self._is_date: dict[str, bool] = {}

        # Each `fit` chooses the rest anew.
        self._model_names: dict[str, str] = {}
        """The name in the model of each column, or part of a date, that is sent."""
        self._contents: dict[str, str] = {}
        """The kind of each column of texts, photos or embeddings."""
        self._date_orders: dict[str, str] = {}
        self._plain: list[str] = []
        """The columns whose cells are numbers where they can be, and otherwise categories."""
        self._categories: list[str] = []
        """The columns whose cells are sent as they are written, even if they look like numbers."""
        self._codes: list[str] = []
        self._declared_numbers: list[str] = []
        self._order_columns: list[str] = []
        self._vector: list[str] | None = None
        """The columns in order, if each row is sent as one vector."""
        self._missing_embeddings: dict[str, list[float]] = {}
        """The NaNs that stand for a gap, to tell a new model the column's width."""

    @property
    def text_columns(self) -> list[str]:
        return [name for name, kind in self._contents.items() if kind == TEXT]

    @property
    def photo_columns(self) -> list[str]:
        return [name for name, kind in self._contents.items() if kind == PHOTO]

    @property
    def new_columns(self) -> list[str]:
        """The inputs that a model of rows has no column for."""
        known = set(self._options.model_columns)
        if not known:
            return []
        date_of_part = {part: name for name in self._date_orders for part in date_columns(name)}
        new = (name for name, in_model in self._model_names.items() if in_model not in known)
        return list(dict.fromkeys(date_of_part.get(name, name) for name in new))

    @property
    def found_columns(self) -> dict[str, list[str]]:
        """The columns that the model is to remember as if the user had named them, by option."""
        return {"category": self._codes, "order": self._order_columns}

    def kinds(self, profile: TableProfile) -> dict[str, str]:
        """Say how each input column is read, in the words of `Status.inputs`."""
        kinds = dict.fromkeys(self._categories, "category")
        for name in self._plain:
            is_number = name in self._declared_numbers or profile.columns[name].is_numeric
            kinds[name] = "number" if is_number else "category"
        return kinds | dict.fromkeys(self._date_orders, "date") | self._contents

    def fit(self, profile: TableProfile, is_sorted_by_label: bool | None) -> None:
        """Choose how each column is read, or refuse the table. A pipe is fitted for each batch."""
        options = self._options
        inputs = columns.input_columns(profile, self._label, options)
        already_sent = self._model_names.keys()
        self._order_columns = order_columns(
            profile, inputs, is_sorted_by_label, options, already_sent
        )
        inputs = [name for name in inputs if name not in self._order_columns]
        kinds = self._content_columns.fit(profile, inputs)
        mixed = columns.named_by("mixed", profile, options)
        if self._content_columns.sole_input is None:
            self._vector = columns.vector_columns(profile, list(kinds), options)

        plain = [name for name, kind in kinds.items() if kind == PLAIN]
        dates = [] if self._vector else [name for name in plain if self._has_dates(profile, name)]
        date_of_part = {part: name for name in dates for part in date_columns(name)}
        undated = [name for name in kinds if name not in dates]
        sent = columns.model_column_names(profile.name, [*undated, *date_of_part], options)
        self._model_names = sent

        self._fit_plain(profile, [name for name in plain if name in sent])
        self._contents = {
            name: kind for name, kind in kinds.items() if kind != PLAIN and name in sent
        }
        sent_dates = dict.fromkeys(name for part, name in date_of_part.items() if part in sent)
        self._date_orders = {
            name: date_order(profile, name, options, is_mixed=name in mixed) for name in sent_dates
        }
        self._decimal_mark = self._decimal_mark or checks.decimal_mark(
            profile, self._plain, self._delimiter, options.usual_decimal
        )
        self._check(profile, mixed)

    def read(self, row: dict[str, Any], place: str) -> Any:
        """Return one sample's input, or None if the row lacks its only input."""
        sole = self._content_columns.sole_input
        if sole is not None:
            return self._read_sole_input(sole, row, place)
        mark = self._decimal_mark or "."
        if self._declared_numbers:
            row = row | {name: without_unit(row.get(name))[0] for name in self._declared_numbers}
        if self._vector:
            return [value_of(row[name], mark) for name in self._vector]

        cells: dict[str, Any] = {name: value_of(row.get(name), mark) for name in self._plain}
        for name in self._categories:
            cells[name] = as_category(row.get(name))
        for name, order in self._date_orders.items():
            cells |= date_parts(name, row.get(name), order)
        for name in self._contents:
            cells[name] = self._read_content(name, row.get(name), place)
        return {in_model: cells[name] for name, in_model in self._model_names.items()}

    def size_of(self, x: Any) -> int:
        """Measure an input's texts and photos. Its other cells are too small to end a batch."""
        cells = [x]
        if isinstance(x, dict):
            cells = [x[self._model_names[name]] for name in self._contents]
        return sum(len(cell) for cell in cells if isinstance(cell, str | bytes))

    def without_locale(self, row: dict[str, Any]) -> dict[str, Any]:
        """Return the row with its dates and decimal commas read, as a spreadsheet respells them."""
        read: dict[str, Any] = {}
        for name, order in self._date_orders.items():
            parts = date_parts(name, row.get(name), order).values()
            read[name] = " ".join(str(part) for part in parts if part is not None)
        if self._decimal_mark == ",":
            read |= {name: value_of(row.get(name), ",") for name in self._plain}
        return row | read

    def photo_ids(self, row: dict[str, Any]) -> dict[str, str]:
        """Return the SHA-256 of each of a row's photos, by column."""
        return {name: self._photo_cells.id_of(row.get(name)) for name in self.photo_columns}

    def sole_photo_id(self, row: dict[str, Any]) -> str:
        """Return the id of a row that is only a photo, as in a folder, or else an empty string."""
        sole = self._content_columns.sole_input
        return "" if sole is None else self.photo_ids(row).get(sole, "")

    def _fit_plain(self, profile: TableProfile, names: list[str]) -> None:
        """Sort the columns of numbers and categories by whether their digits are read."""
        codes = self._code_columns
        self._declared_numbers = columns.named_by("number", profile, self._options)
        self._codes = [] if self._vector else codes.fit(profile, names)
        amounts = [name for name in names if codes.keeps_amounts(name, profile.columns[name])]
        self._categories = [*self._codes, *amounts]
        self._plain = [name for name in names if name not in self._categories]

    def _check(self, profile: TableProfile, mixed: list[str]) -> None:
        """Refuse the first cell that does not fit how its column is read."""
        for name, kind in self._contents.items():
            if kind == EMBEDDING:
                is_in_rows = self._content_columns.sole_input is None
                checks.check_lists(profile, name, allows_gaps=is_in_rows)
                if not self._options.model_takes:
                    width = profile.columns[name].shapes[0][0]
                    self._missing_embeddings[name] = [math.nan] * width
            elif kind == TEXT:
                checks.check_scalars(profile, name)
        for name in self._categories:
            checks.check_scalars(profile, name)
        for name in self._plain:
            checks.check_numbers_or_categories(
                profile,
                name,
                self._decimal_mark or ".",
                is_mixed=name in mixed,
                is_declared_number=name in self._declared_numbers,
            )
            for warning in checks.column_warnings(profile, name):
                self._options.note(warning)

    def _has_dates(self, profile: TableProfile, name: str) -> bool:
        if name in self._is_date:
            return self._is_date[name]
        is_date = is_date_column(profile, name, self._options)
        if profile.columns[name].filled:
            self._is_date[name] = is_date
        return is_date

    def _read_sole_input(self, name: str, row: dict[str, Any], place: str) -> Any:
        x = self._read_content(name, row.get(name), place)
        # An empty text still gets its answer, so that the output has a row for each.
        if x or (x == "" and self._options.purpose != "learn"):
            return x
        self._options.note(f"left out the rows with nothing in {name!r}")
        return None

    def _read_content(self, name: str, cell: Any, place: str) -> Any:
        """Read a text, a photo or an embedding. A gap is an empty one, which shows the kind."""
        kind = self._contents[name]
        if kind == EMBEDDING:
            return cell if cell and isinstance(cell, list) else self._missing_embeddings.get(name)
        if kind == TEXT:
            return Text("" if is_gap(cell) else str(cell).strip())
        try:
            return self._photo_cells.read(cell)
        except InvalidInput as error:
            self._options.note(f"{place}: no photo in {name!r}: {error}")
            return b""
