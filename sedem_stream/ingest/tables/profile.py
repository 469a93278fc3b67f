"""A summary of what each of a table's columns holds."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.ingest.tables.cells import NUMBER_TYPES, Record
from sedem_stream.ingest.tables.column_profile import ColumnProfile
from sedem_stream.notation.column_names import fold_name

# This is four times what a model takes by default.
MOST_COLUMNS = 16_384


class TableProfile:
    """The profiles of a table's columns. Its size does not grow with the number of rows."""

    def __init__(self, name: str, row_noun: str, number_columns: Iterable[str] = ()) -> None:
        """Start an empty profile.

        Args:
            name: The table's name, for messages.
            row_noun: What messages call a row, such as `line`.
            number_columns: The columns that hold numbers even if a unit such as `kg` follows each.
        """
        self.name = name
        self.row_noun = row_noun
        self.rows = 0
        self.columns: dict[str, ColumnProfile] = {}
        self._number_columns = set(map(fold_name, number_columns))
        self._last_line = 0

    def add(self, records: Iterable[Record]) -> None:
        # Each run of rows with the same keys is added column by column, which is far quicker.
        for names, run in groupby(records, key=lambda record: tuple(record[1])):
            lines, rows = zip(*run, strict=True)
            self._update_columns(lines[0], rows[0])
            cells_by_column = zip(*(row.values() for row in rows), strict=True)
            for name, cells in zip(names, cells_by_column, strict=True):
                if self._number_columns and fold_name(name) in self._number_columns:
                    self.columns[name].add_with_units(lines, cells)
                else:
                    self.columns[name].add(lines, cells)
            self.rows += len(rows)
            self._last_line = lines[-1]

    def is_all_numbers(self, name: str) -> bool:
        """Say whether every row has a number in this column."""
        counts = self.columns[name].counts
        return sum(counts[cell_type] for cell_type in NUMBER_TYPES) == self.rows

    def place_of(self, line: int) -> str:
        return f"{self.name}, {self.row_noun} {line}"

    def error_at(self, line: int, cause: str) -> InvalidInput:
        return InvalidInput(f"{self.place_of(line)}: {cause}")

    def _update_columns(self, line: int, row: dict[str, Any]) -> None:
        """Record the columns that a row lacks, and start a profile for each that it brings."""
        absent = self.columns.keys() - row.keys()
        for name in absent:
            self.columns[name].absent_from = line
        new = [name for name in row if name not in self.columns]
        if not new:
            return
        if len(self.columns) + len(new) > MOST_COLUMNS:
            raise LimitExceeded(f"{self.name} has over {MOST_COLUMNS} columns")
        absent_spellings = {name.casefold(): name for name in absent}
        for name in new:
            if earlier := absent_spellings.get(name.casefold()):
                raise self.error_at(line, f"{name!r} is spelled {earlier!r} elsewhere")
            self.columns[name] = ColumnProfile(absent_from=self._last_line)
