"""What a table's columns hold, and whether that can be read in one way only."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.ingest.source import Record
from sedem_stream.ingest.tables.cells import CellType, Shape, type_of
from sedem_stream.ingest.tables.dates import DateProfile
from sedem_stream.ingest.tables.text_columns import TextProfile

# Four times what a model takes by default.
MOST_COLUMNS = 16_384
# Of a column's categories, enough are kept to tell slips of spelling, and names.
CATEGORIES_KEPT, CATEGORY_LENGTH = 200, 100
FEWEST_FOR_EMPTY = 10
_WITH_MARK = {
    CellType.POINT,
    CellType.COMMA,
    CellType.POINT_OR_THOUSANDS,
    CellType.COMMA_OR_THOUSANDS,
}
_NUMERIC = {CellType.NUMBER, CellType.QUANTITY, *_WITH_MARK}
_WORDY = {CellType.TEXT, CellType.QUANTITY}
_WITH_UNIT = re.compile(r"[-+−]?[\d.,]*\d\s?(\D{1,6})")
_TIME_NAME = re.compile(r"date|day\b|time|created|updated|_at\b", re.IGNORECASE)
# A spreadsheet's serial day, or Unix time in seconds or milliseconds.
_TIME_NUMBER = re.compile(r"[34]\d{4}|1\d{9}(\d{3})?")


@dataclass
class ColumnProfile:
    counts: Counter[CellType | Shape] = field(default_factory=Counter)
    first_seen: dict[CellType | Shape, tuple[int, Any]] = field(default_factory=dict)
    """Each type's first line and cell, earliest first."""
    absent_from: int = 0
    """A line that lacks the column altogether, as one of JSON Lines may."""
    categories: dict[str, int] = field(default_factory=dict)
    """The earliest ones, each with its first line."""
    dates: DateProfile = field(default_factory=DateProfile)
    texts: TextProfile = field(default_factory=TextProfile)

    def add(self, lines: Sequence[int], cells: Sequence[Any]) -> None:
        types = list(map(type_of, cells))
        self.counts.update(types)
        for cell_type in dict.fromkeys(types):
            if cell_type not in self.first_seen:
                at = types.index(cell_type)
                self.first_seen[cell_type] = lines[at], cells[at]
        # Numbers are dates only if all are, so most columns are spared the parsing.
        if self.dates.first_other and _WORDY.isdisjoint(types):
            return
        for line, cell, cell_type in zip(lines, cells, types, strict=True):
            if cell_type is CellType.TEXT:
                self.texts.add(text := str(cell).strip())
                if len(self.categories) < CATEGORIES_KEPT:
                    self.categories.setdefault(text[:CATEGORY_LENGTH], line)
            if cell_type in _WORDY or not (self.dates.first_other or cell_type is CellType.MISSING):
                self.dates.add(line, cell)

    @property
    def present(self) -> int:
        return self.counts.total() - self.counts[CellType.MISSING]

    @property
    def shapes(self) -> list[Shape]:
        return [cell_type for cell_type in self.counts if isinstance(cell_type, tuple)]

    @property
    def is_numeric(self) -> bool:
        return 2 * sum(self.counts[cell_type] for cell_type in _NUMERIC) >= self.present

    @property
    def unit(self) -> str | None:
        """The `kg` of a column of `5 kg` and `12 kg`, which may be meant as numbers or as sizes."""
        units = {match and match[1] for match in map(_WITH_UNIT.fullmatch, self.categories)}
        return units.pop() if len(units) == 1 and len(self.categories) > 1 else None


class TableProfile:
    """Its size depends on the columns alone, however many rows it has seen."""

    def __init__(self, name: str, unit: str) -> None:
        self.name, self.unit = name, unit
        self.rows = 0
        self.columns: dict[str, ColumnProfile] = {}
        self._last_line = 0

    def add(self, records: Iterable[Record]) -> None:
        """Column by column, for each run of rows that have the same keys."""
        for names, run in groupby(records, key=lambda record: tuple(record[1])):
            lines, rows = zip(*run, strict=True)
            self._note_keys(lines[0], rows[0])
            columns = zip(*(row.values() for row in rows), strict=True)
            for name, cells in zip(names, columns, strict=True):
                self.columns[name].add(lines, cells)
            self.rows, self._last_line = self.rows + len(rows), lines[-1]

    def is_complete(self, name: str) -> bool:
        """Whether every row has a number in this column."""
        counts = self.columns[name].counts
        return sum(counts[cell_type] for cell_type in {CellType.NUMBER, *_WITH_MARK}) == self.rows

    def decimal_mark(self, names: Iterable[str], separator: str | None) -> str | None:
        """As the columns of numbers show it, or None if none of them has a mark."""
        columns = [self.columns[name] for name in names if self.columns[name].is_numeric]
        points, commas = (
            sum(c.counts[f] for c in columns) for f in (CellType.POINT, CellType.COMMA)
        )
        if points or commas:
            return "," if commas > points else "."
        # Semicolons come from the regions in which a point may well mark thousands.
        ambiguous = [
            CellType.COMMA_OR_THOUSANDS,
            *[CellType.POINT_OR_THOUSANDS] * (separator == ";"),
        ]
        for line, cell in (
            c.first_seen[cell_type]
            for c in columns
            for cell_type in ambiguous
            if c.counts[cell_type]
        ):
            raise self.error_at(
                line,
                f"{cell!r} could have decimals or thousands; "
                "give --decimal-mark point or --decimal-mark comma",
            )
        return "." if any(c.counts[CellType.POINT_OR_THOUSANDS] for c in columns) else None

    def _check_usable(self, name: str) -> None:
        if first := self.columns[name].first_seen.get(CellType.UNUSABLE):
            line, cell = first
            if isinstance(cell, list) and ... in cell:
                raise self.error_at(line, f"{name!r} was cut short with '...'; save whole lists")
            raise self.error_at(
                line,
                f"{name!r} holds {brief(cell)}, which is neither text, nor a photo, nor a number "
                "or a list of numbers within float32; mend it, or give --ignore with the column",
            )

    def check_lists(self, name: str, *, may_lack: bool) -> None:
        """They must all have one shape."""
        self._check_usable(name)
        column = self.columns[name]
        allowed = [*column.shapes[:1], *[CellType.MISSING] * may_lack]
        shape = "".join(f" of shape {list(each)}" for each in column.shapes[:1])
        for cell_type, (line, cell) in column.first_seen.items():
            if cell_type not in allowed:
                raise self.error_at(
                    line,
                    f"{name!r} holds lists{shape}, but not {brief(cell)}; "
                    "mend it, or give --ignore with the column",
                )
        if not may_lack and column.counts.total() < self.rows:
            raise self.error_at(column.absent_from, f"no list in {name!r}")

    def check_scalars(self, name: str) -> None:
        """Each cell must be one text, number or date."""
        for line, cell in self.columns[name].first_seen.values():
            if cell and isinstance(cell, list | dict | bytes):
                cause = f"{name!r} holds {brief(cell)}, where a text or a number is expected"
                raise self.error_at(line, f"{cause}; mend it, or give --ignore with the column")

    def check_plain(self, name: str, mark: str, *, may_mix: bool) -> None:
        """A column of numbers or categories."""
        self._check_usable(name)
        self.check_scalars(name)
        column = self.columns[name]
        # As categories, numbers would lose their order without anyone noticing.
        misfits = (
            CellType.TEXT,
            CellType.QUANTITY,
            CellType.COMMA if mark == "." else CellType.POINT,
        )
        found = [first for cell_type, first in column.first_seen.items() if cell_type in misfits]
        if found and column.is_numeric and not may_mix:
            line, cell = found[0]
            raise self.error_at(
                line,
                f"{name!r} holds numbers, but {brief(cell)} is not a plain one; write it as "
                f"1234{mark}5, leave it empty, or give --mixed or --ignore with the column",
            )

    def warnings(self, name: str) -> Iterator[str]:
        """What may well be meant, and so is not refused."""
        column, spellings = self.columns[name], dict[str, str]()
        for text, line in column.categories.items():
            folded = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
            if (first := spellings.setdefault(folded, text)) != text:
                yield f"{self._place(line)}: {text!r} and {first!r} are two categories of {name!r}"
                break
        if unit := column.unit:
            yield f"{self.name}: {name!r} is read as categories; for numbers, remove its {unit!r}"
        elif len(column.categories) == CATEGORIES_KEPT:
            yield (
                f"{self.name}: {name!r} has many different texts, and is read as categories; "
                "unless they recur, give --text or --ignore with the column"
            )
        _, number = column.first_seen.get(CellType.NUMBER, (0, ""))
        if _TIME_NAME.search(name) and _TIME_NUMBER.fullmatch(str(number).strip()):
            yield f"{self.name}: {name!r} is read as numbers; write dates as 2024-01-31"
        # Such as a sheet's formulas, if no spreadsheet has ever calculated them.
        if not column.present and self.rows >= FEWEST_FOR_EMPTY:
            yield f"{self.name}: {name!r} is empty"

    def error_at(self, line: int, cause: str) -> InvalidInput:
        return InvalidInput(f"{self._place(line)}: {cause}")

    def _place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"

    def _note_keys(self, line: int, row: dict[str, Any]) -> None:
        absent = self.columns.keys() - row.keys()
        for name in absent:
            self.columns[name].absent_from = line
        if not (new := [name for name in row if name not in self.columns]):
            return
        if len(self.columns) + len(new) > MOST_COLUMNS:
            raise LimitExceeded(f"{self.name} has over {MOST_COLUMNS} columns")
        spellings = {name.casefold(): name for name in absent}
        for name in new:
            if earlier := spellings.get(name.casefold()):
                raise self.error_at(line, f"{name!r} is spelled {earlier!r} elsewhere")
            self.columns[name] = ColumnProfile(absent_from=self._last_line)


def brief(cell: object) -> str:
    text = repr(cell)
    return text if len(text) <= 40 else f"{text[:37]}..."
