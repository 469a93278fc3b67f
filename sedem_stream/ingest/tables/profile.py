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
from sedem_stream.ingest.tables.cells import WORDY, CellType, Shape, type_of, without_unit
from sedem_stream.ingest.tables.dates import DateProfile
from sedem_stream.ingest.tables.text_columns import TextProfile
from sedem_stream.ingest.tables.trend import Trend
from sedem_stream.notation.column_names import fold_name
from sedem_stream.notation.numerals import PERCENT, read_numeral
from sedem_stream.notation.spellings import category_key

# Four times what a model takes by default.
MOST_COLUMNS = 16_384
# Of a column's categories, enough are kept to tell slips of spelling, and names.
CATEGORIES_KEPT, CATEGORY_LENGTH = 200, 100
FEWEST_FOR_EMPTY = 10
_WITH_MARK = {
    CellType.POINT,
    CellType.COMMA,
    CellType.POINT_OR_THOUSANDS,
    CellType.DECIMALS_OR_THOUSANDS,
}
_READABLE = {CellType.NUMBER, *_WITH_MARK}
_NUMERIC = {CellType.DIGIT_GROUPS, *_READABLE}
# Two digits with a zero in front are more likely an hour or a month.
_LEADING_ZERO = re.compile(r"(?m)^ *0[0-9]{2,} *$")
_FRACTION = re.compile(r"[.,]0*[1-9]")
_MORE_THAN_DIGITS = re.compile(r"[^\d\s.,eE+-]|-$", re.MULTILINE)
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
    trend: Trend = field(default_factory=Trend)
    """Of its numbers, until they have both risen and fallen."""
    units: dict[str, tuple[int, Any]] = field(default_factory=dict)
    """The first line and cell of each currency or other unit."""
    first_bare: tuple[int, Any] | None = None
    """The first number with no unit, other than zero."""
    has_amounts: bool = False
    has_leading_zeros: bool = False
    has_fractions: bool = False

    def add(self, lines: Sequence[int], cells: Sequence[Any]) -> None:
        types = list(map(type_of, cells))
        self.counts.update(types)
        for cell_type in dict.fromkeys(types):
            if cell_type not in self.first_seen:
                at = types.index(cell_type)
                self.first_seen[cell_type] = lines[at], cells[at]
        if not _READABLE.isdisjoint(types):
            numbers = zip(lines, cells, types, strict=True)
            self._add_numbers([(line, cell) for line, cell, each in numbers if each in _READABLE])
        # Numbers are dates only if all are, so most columns are spared the parsing.
        if self.dates.first_other and WORDY.isdisjoint(types):
            return
        for line, cell, cell_type in zip(lines, cells, types, strict=True):
            if cell_type is CellType.TEXT:
                self.texts.add(text := str(cell).strip())
                if len(self.categories) < CATEGORIES_KEPT:
                    self.categories.setdefault(text[:CATEGORY_LENGTH], line)
            if cell_type in WORDY or not (self.dates.first_other or cell_type is CellType.MISSING):
                self.dates.add(line, cell)

    def _add_numbers(self, numbers: list[tuple[int, Any]]) -> None:
        """Searching all the cells at once spares most columns a second look at each."""
        written = "\n".join(str(cell) for _, cell in numbers)
        self.has_leading_zeros = self.has_leading_zeros or bool(_LEADING_ZERO.search(written))
        self.has_fractions = self.has_fractions or bool(_FRACTION.search(written))
        may_have_amounts = bool(_MORE_THAN_DIGITS.search(written))
        for line, cell in numbers:
            if self.first_bare and not (may_have_amounts or self.trend.is_monotonic):
                return
            numeral = read_numeral(str(cell))
            if numeral is None:
                continue
            self.trend.add(numeral.likeliest)
            self.has_amounts = self.has_amounts or not numeral.is_bare
            if numeral.unit:
                self.add_unit(numeral.unit, line, cell)
            elif numeral.likeliest and not self.first_bare:
                self.first_bare = line, cell

    def add_unit(self, unit: str, line: int, cell: Any) -> None:
        if len(self.units) < CATEGORIES_KEPT:
            self.units.setdefault(unit, (line, cell))

    @property
    def has_digits(self) -> bool:
        return any(self.counts[cell_type] for cell_type in (*_NUMERIC, CellType.UNUSABLE))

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
        units = {without_unit(category)[1] for category in self.categories}
        return units.pop() if len(units) == 1 and len(self.categories) > 1 else None


class TableProfile:
    """Its size depends on the columns alone, however many rows it has seen."""

    def __init__(self, name: str, unit: str, measures: Iterable[str] = ()) -> None:
        """The columns of `measures` are numbers, even if a unit such as `kg` follows each."""
        self.name, self.unit = name, unit
        self._measures = set(map(fold_name, measures))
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
                column = self.columns[name]
                is_measure = self._measures and fold_name(name) in self._measures
                column.add(lines, _without_units(column, lines, cells) if is_measure else cells)
            self.rows, self._last_line = self.rows + len(rows), lines[-1]

    def is_complete(self, name: str) -> bool:
        """Whether every row has a number in this column."""
        counts = self.columns[name].counts
        return sum(counts[cell_type] for cell_type in _READABLE) == self.rows

    def decimal_mark(
        self, names: Iterable[str], separator: str | None, usual: str | None
    ) -> str | None:
        """As the columns of numbers show it, or else the `usual`; None if no number has a mark."""
        columns = [self.columns[name] for name in names if self.columns[name].is_numeric]
        points, commas = (
            sum(c.counts[f] for c in columns) for f in (CellType.POINT, CellType.COMMA)
        )
        if points or commas:
            return "," if commas > points else "."
        if usual and any(c.counts[cell_type] for c in columns for cell_type in _WITH_MARK):
            return usual
        # Semicolons come from the regions in which a point may well mark thousands.
        ambiguous = [
            CellType.DECIMALS_OR_THOUSANDS,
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

    def check_plain(self, name: str, mark: str, *, may_mix: bool, is_told: bool) -> None:
        """A column of numbers or categories. With `is_told`, its user has said it holds numbers."""
        self._check_usable(name)
        self.check_scalars(name)
        column = self.columns[name]
        if may_mix or not (column.is_numeric or is_told):
            return
        # As categories, numbers would lose their order without anyone noticing.
        misfits = (*WORDY, CellType.COMMA if mark == "." else CellType.POINT)
        found = [first for cell_type, first in column.first_seen.items() if cell_type in misfits]
        if found:
            line, cell = found[0]
            raise self.error_at(
                line,
                f"{name!r} holds numbers, but {brief(cell)} is not a plain one; write it as "
                f"1234{mark}5 or leave it empty, or give the column to --mixed (numbers and "
                "words), --category, --text or --ignore",
            )
        self._check_units(name, is_told=is_told)

    def _check_units(self, name: str, *, is_told: bool) -> None:
        """Nothing tells whether 5 among percentages is 5% or 500%, or a euro's worth in dollars."""
        column = self.columns[name]
        firsts = list(column.units.values())
        if PERCENT in column.units and column.first_bare:
            firsts.append(column.first_bare)
        numerals = [read_numeral(str(cell)) for _, cell in firsts]
        are_currencies = all(numeral is not None and numeral.is_money for numeral in numerals)
        if len(firsts) < 2 or (are_currencies and is_told):
            return
        (before, other), (line, cell) = sorted(firsts, key=lambda first: first[0])[:2]
        advice = ", or give --number with the column to ignore the currencies" * are_currencies
        raise self.error_at(
            line,
            f"{brief(cell)} in {name!r} has another unit than {brief(other)} "
            f"({self.unit} {before}); write them all in one{advice}",
        )

    def warnings(self, name: str) -> Iterator[str]:
        """What may well be meant, and so is not refused."""
        column = self.columns[name]
        spellings: dict[str, str] = {}
        for text, line in column.categories.items():
            folded = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
            first = spellings.setdefault(folded, text)
            if category_key(first) != category_key(text):
                yield f"{self._place(line)}: {text!r} and {first!r} are two categories of {name!r}"
                break
        if unit := column.unit:
            yield (
                f"{self.name}: {name!r} is read as categories; "
                f"for numbers of {unit!r}, give --number with the column"
            )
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


def _without_units(column: ColumnProfile, lines: Sequence[int], cells: Sequence[Any]) -> list[Any]:
    numbers = []
    for line, cell in zip(lines, cells, strict=True):
        number, unit = without_unit(cell)
        numbers.append(number)
        if unit:
            column.add_unit(unit.casefold(), line, cell)
    return numbers


def brief(cell: object) -> str:
    text = repr(cell)
    return text if len(text) <= 40 else f"{text[:37]}..."
