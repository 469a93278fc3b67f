"""A table's cells in one spelling, whichever program or transport they came through."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedem_client.batch import NO_CATEGORY, Table
from sedem_stream.caching import cached_property
from sedem_stream.features.inputs.layout import LARGEST_VALUE
from sedem_stream.features.inputs.told import ToldColumns
from sedem_stream.notation.column_names import names_codes, names_ids
from sedem_stream.notation.numerals import read_numeral
from sedem_stream.notation.spellings import category_key, is_digits

# Longer strings seldom recur, and would fill the cache.
LONGEST_CACHED = 64


@dataclass(frozen=True)
class Spelling:
    """The first number in a column settles how its later ones are read.

    If it came as a number or an amount, strings such as `12`, `$5` and `TRUE` are numbers there. If
    it came as a string with no unit, or is whole and under a name such as `zip`, the column holds
    codes, and the number 2134 is the code `02134`.
    """

    numbers: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    """The columns that have held other strings, and no number so far."""

    def kind_of(self, column: str) -> str:
        if column in self._numbers:
            return "number"
        return "category" if column in self._codes or column in self._words else "empty"

    def having_seen(self, table: Table, told: ToldColumns) -> "Spelling":
        """Settle the columns whose first number is in `table`. Return itself if nothing is new."""
        unsettled = [at for at, name in enumerate(table.columns) if name not in self._settled]
        if not unsettled:
            return self
        names = [table.columns[place] for place in unsettled]
        # This is the usual case, and is tested first because a single row pays for the rest.
        is_known = self._words.issuperset(names) and not _spell_numbers(table.categories)
        if is_known and np.isnan(table.numbers.take(unsettled, 1)).all():
            return self
        categories = table.codes[:, unsettled]
        has_string = categories != NO_CATEGORY
        has_number = ~np.isnan(table.numbers[:, unsettled])
        has_number |= ~np.isnan(_values_of(table.categories))[categories]
        words = self._words.union(compress(names, has_string.any(0)))
        if not has_number.any() and len(words) == len(self.words):
            return self

        numbers = list(self.numbers)
        codes = list(self.codes)
        for place in np.flatnonzero(has_number.any(0)).tolist():
            name = names[place]
            row = has_number[:, place].argmax()
            first: str | float = table.numbers[row, unsettled[place]]
            if has_string[row, place]:
                first = table.categories[categories[row, place]]
            (codes if _is_code(name, first, told) else numbers).append(name)
        words.difference_update(numbers, codes)
        return Spelling(tuple(sorted(numbers)), tuple(sorted(codes)), tuple(sorted(words)))

    def unified(self, table: Table) -> Table:
        """Return the table with each category as its key, and each number in its column's form."""
        if not table.categories and not self.codes:
            return table
        meanings = list(map(_meaning, table.categories))
        keys = [meaning.key for meaning in meanings]
        spells_numbers = any(meaning.is_number for meaning in meanings)
        if not (spells_numbers or self.codes):
            return Table(table.columns, table.numbers, table.codes, tuple(keys))
        numbers = table.numbers.astype(np.float64)
        categories = table.codes.copy()

        if spells_numbers:
            values = _values_of(table.categories)[categories]
            is_number = ~np.isnan(values) & [name in self._numbers for name in table.columns]
            numbers[is_number] = values[is_number]
            categories[is_number] = NO_CATEGORY

        if self.codes:
            is_code = np.isfinite(numbers) & [name in self._codes for name in table.columns]
            distinct, which = np.unique(numbers[is_code], return_inverse=True)
            categories[is_code] = len(keys) + which
            numbers[is_code] = np.nan
            keys += [str(int(each)) if each % 1 == 0 else str(each) for each in distinct.tolist()]
        return Table(table.columns, numbers, categories, tuple(keys))

    @cached_property
    def _numbers(self) -> set[str]:
        return set(self.numbers)

    @cached_property
    def _codes(self) -> set[str]:
        return set(self.codes)

    @cached_property
    def _words(self) -> set[str]:
        return set(self.words)

    @cached_property
    def _settled(self) -> set[str]:
        return self._numbers | self._codes


class _Meaning(NamedTuple):
    key: str
    value: float = math.nan
    """The number that it spells, if any."""
    has_unit: bool = False
    is_number: bool = False


def _is_code(column: str, number: str | float, told: ToldColumns) -> bool:
    if told.includes(column, "category", "number"):
        return told.includes(column, "category")
    if isinstance(number, str):
        return not _meaning(number).has_unit
    # One number cannot tell a few shops' ids from a counter, which is muted as a number.
    return number.is_integer() and names_codes(column) and not names_ids(column)


def _spell_numbers(categories: Iterable[str]) -> bool:
    return any(_meaning(category).is_number for category in categories)


def _values_of(categories: Iterable[str]) -> NDArray[np.float64]:
    """Return the number that each spells, or NaN. One more NaN is there for NO_CATEGORY."""
    return np.array([*(_meaning(category).value for category in categories), math.nan])


def _meaning(category: str) -> _Meaning:
    if len(category) > LONGEST_CACHED:
        return _Meaning(category_key(category))
    return _short_meaning(category)


@lru_cache(maxsize=8192)
def _short_meaning(category: str) -> _Meaning:
    key = category_key(category)
    # The key of `TRUE` is 1.
    numeral = read_numeral(category) or (read_numeral(key) if is_digits(key) else None)
    if numeral is None or abs(numeral.likeliest) > LARGEST_VALUE:
        return _Meaning(key)
    return _Meaning(key, numeral.likeliest, has_unit=bool(numeral.unit), is_number=True)
