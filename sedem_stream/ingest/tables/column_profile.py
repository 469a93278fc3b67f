"""A summary of one column's cells, whose size does not grow with the table's length."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sedem_stream.ingest.tables.cells import (
    NUMBER_TYPES,
    WORD_TYPES,
    CellType,
    LocatedCell,
    Shape,
    type_of,
    without_unit,
)
from sedem_stream.ingest.tables.dates import DateProfile
from sedem_stream.ingest.tables.text_profile import TextProfile
from sedem_stream.ingest.tables.trend import Trend
from sedem_stream.notation.numerals import read_numeral

# These are a judgement: enough to notice slips of spelling, or that the texts seldom recur.
CATEGORIES_KEPT = 200
CATEGORY_CHARACTERS_KEPT = 100

_DIGIT_TYPES = {CellType.DIGIT_GROUPS, *NUMBER_TYPES}
# Two digits with a zero in front are more likely an hour or a month.
_LEADING_ZERO = re.compile(r"(?m)^ *0[0-9]{2,} *$")
_FRACTION = re.compile(r"[.,]0*[1-9]")
_MORE_THAN_DIGITS = re.compile(r"[^\d\s.,eE+-]|-$", re.MULTILINE)


@dataclass
class ColumnProfile:
    counts: Counter[CellType | Shape] = field(default_factory=Counter)
    """The number of cells of each type."""
    first_seen: dict[CellType | Shape, LocatedCell] = field(default_factory=dict)
    """The first cell of each type, in the order of their lines."""
    absent_from: int = 0
    """A line that lacks the column altogether, as one of JSON Lines may."""
    categories: dict[str, int] = field(default_factory=dict)
    """The earliest different texts, each with its first line."""
    dates: DateProfile = field(default_factory=DateProfile)
    texts: TextProfile = field(default_factory=TextProfile)
    trend: Trend = field(default_factory=Trend)
    """The trend of the numbers. It may stop being updated once they have both risen and fallen."""
    units: dict[str, LocatedCell] = field(default_factory=dict)
    """The first cell with each currency or other unit."""
    first_without_unit: LocatedCell | None = None
    """The first number, other than zero, that has no unit."""
    has_amounts: bool = False
    """Whether a number has a currency, a percent sign or an accountant's minus."""
    has_leading_zeros: bool = False
    has_fractions: bool = False

    @property
    def filled(self) -> int:
        """The number of cells that are not gaps."""
        return self.counts.total() - self.counts[CellType.MISSING]

    @property
    def has_digits(self) -> bool:
        return any(self.counts[cell_type] for cell_type in (*_DIGIT_TYPES, CellType.UNUSABLE))

    @property
    def is_numeric(self) -> bool:
        """Whether at least half of the filled cells are written in digits."""
        return 2 * sum(self.counts[cell_type] for cell_type in _DIGIT_TYPES) >= self.filled

    @property
    def shapes(self) -> list[Shape]:
        """The shapes of the cells that hold lists of numbers."""
        return [cell_type for cell_type in self.counts if isinstance(cell_type, tuple)]

    @property
    def common_unit(self) -> str | None:
        """The `kg` of a column of `5 kg` and `12 kg`, which may be meant as numbers or as sizes."""
        units = {without_unit(category)[1] for category in self.categories}
        return units.pop() if len(units) == 1 and len(self.categories) > 1 else None

    def add(self, lines: Sequence[int], cells: Sequence[Any]) -> None:
        types = list(map(type_of, cells))
        self.counts.update(types)
        for cell_type in dict.fromkeys(types):
            if cell_type not in self.first_seen:
                first = types.index(cell_type)
                self.first_seen[cell_type] = LocatedCell(lines[first], cells[first])
        if not NUMBER_TYPES.isdisjoint(types):
            typed = zip(lines, cells, types, strict=True)
            self._add_numbers([(line, cell) for line, cell, each in typed if each in NUMBER_TYPES])
        # Numbers are dates only if all are, so most columns are spared the parsing.
        if self.dates.first_other and WORD_TYPES.isdisjoint(types):
            return
        for line, cell, cell_type in zip(lines, cells, types, strict=True):
            if cell_type is CellType.TEXT:
                self._add_text(line, str(cell).strip())
            may_be_date = cell_type in WORD_TYPES or not self.dates.first_other
            if may_be_date and cell_type is not CellType.MISSING:
                self.dates.add(line, cell)

    def add_with_units(self, lines: Sequence[int], cells: Sequence[Any]) -> None:
        """Add cells such as `5 kg` as numbers, and keep their units apart."""
        numbers = []
        for line, cell in zip(lines, cells, strict=True):
            number, unit = without_unit(cell)
            numbers.append(number)
            if unit:
                self._add_unit(unit.casefold(), line, cell)
        self.add(lines, numbers)

    def _add_text(self, line: int, text: str) -> None:
        self.texts.add(text)
        if len(self.categories) < CATEGORIES_KEPT:
            self.categories.setdefault(text[:CATEGORY_CHARACTERS_KEPT], line)

    def _add_numbers(self, numbers: list[tuple[int, Any]]) -> None:
        # Searching all the cells at once spares most columns a second look at each.
        written = "\n".join(str(cell) for _, cell in numbers)
        self.has_leading_zeros = self.has_leading_zeros or bool(_LEADING_ZERO.search(written))
        self.has_fractions = self.has_fractions or bool(_FRACTION.search(written))
        may_have_amounts = bool(_MORE_THAN_DIGITS.search(written))
        for line, cell in numbers:
            has_more_to_learn = may_have_amounts or self.trend.is_monotonic
            if self.first_without_unit and not has_more_to_learn:
                return
            numeral = read_numeral(str(cell))
            if numeral is None:
                continue
            self.trend.add(numeral.likeliest)
            self.has_amounts = self.has_amounts or not numeral.is_bare
            if numeral.unit:
                self._add_unit(numeral.unit, line, cell)
            elif numeral.likeliest and not self.first_without_unit:
                self.first_without_unit = LocatedCell(line, cell)

    def _add_unit(self, unit: str, line: int, cell: Any) -> None:
        if len(self.units) < CATEGORIES_KEPT:
            self.units.setdefault(unit, LocatedCell(line, cell))
