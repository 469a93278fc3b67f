"""Normalising a table's cells, so that a value reads alike whichever program has written it."""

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
from sedem_stream.features.inputs.user_columns import UserColumns
from sedem_stream.notation.column_names import names_codes, names_ids
from sedem_stream.notation.numerals import read_numeral
from sedem_stream.notation.spellings import category_key, is_digits

# A longer string is always a category, and is not cached. Stored models depend on this value.
MAX_NUMERAL_CHARACTERS = 64


@dataclass(frozen=True)
class Spelling:
    """Which columns hold numbers, and which hold codes. A column's first number decides.

    If that came as a number or an amount, the column holds numbers, and later strings such as `12`,
    `$5` and `TRUE` are read as numbers. If it came as a string with no unit, or is an integer under
    a name such as `zip`, the column holds codes. These are categories, and the number 2134 is the
    same one as the string `02134`.
    """

    numbers: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    """The columns that have held other strings, and no number so far."""

    def kind_of(self, column: str) -> str:
        if column in self._numbers:
            return "number"
        if column in self._codes or column in self._words:
            return "category"
        return "empty"

    def having_seen(self, table: Table, told: UserColumns) -> "Spelling":
        """Settle the columns whose first number is in `table`. Return `self` if nothing is new."""
        unsettled = [index for index, name in enumerate(table.columns) if name not in self._settled]
        if not unsettled:
            return self
        names = [table.columns[index] for index in unsettled]
        cell_numbers = table.numbers.take(unsettled, 1)
        # This is the usual case, and is tested first because a single row pays for the rest.
        has_only_words = np.isnan(cell_numbers).all() and not _any_numerals(table.categories)
        if has_only_words and self._words.issuperset(names):
            return self

        cell_codes = table.codes.take(unsettled, 1)
        has_string = cell_codes != NO_CATEGORY
        has_numeral = ~np.isnan(_numeric_values(map(_parse, table.categories)))[cell_codes]
        has_number = has_numeral | ~np.isnan(cell_numbers)
        words = self._words.union(compress(names, has_string.any(0)))
        if not has_number.any() and len(words) == len(self.words):
            return self

        numbers = list(self.numbers)
        codes = list(self.codes)
        for index in np.flatnonzero(has_number.any(0)).tolist():
            row = has_number[:, index].argmax()
            first: str | float = float(cell_numbers[row, index])
            if has_string[row, index]:
                first = table.categories[cell_codes[row, index]]
            if _is_code(names[index], first, told):
                codes.append(names[index])
            else:
                numbers.append(names[index])
        words.difference_update(numbers, codes)
        return Spelling(tuple(sorted(numbers)), tuple(sorted(codes)), tuple(sorted(words)))

    def normalise(self, table: Table) -> Table:
        """Return the table with each category as its key, and each number in its column's form."""
        if not table.categories and not self.codes:
            return table
        parsed = list(map(_parse, table.categories))
        keys = [category.key for category in parsed]
        has_numerals = any(category.is_number for category in parsed)
        if not has_numerals and not self.codes:
            return Table(table.columns, table.numbers, table.codes, tuple(keys))
        cell_numbers = table.numbers.astype(np.float64)
        cell_codes = table.codes.copy()

        if has_numerals:
            values = _numeric_values(parsed)[cell_codes]
            holds_numbers = [name in self._numbers for name in table.columns]
            becomes_number = ~np.isnan(values) & holds_numbers
            cell_numbers[becomes_number] = values[becomes_number]
            cell_codes[becomes_number] = NO_CATEGORY

        if self.codes:
            holds_codes = [name in self._codes for name in table.columns]
            becomes_code = np.isfinite(cell_numbers) & holds_codes
            distinct, indices = np.unique(cell_numbers[becomes_code], return_inverse=True)
            cell_codes[becomes_code] = len(keys) + indices
            cell_numbers[becomes_code] = np.nan
            keys += map(_code_key, distinct.tolist())
        return Table(table.columns, cell_numbers, cell_codes, tuple(keys))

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


class _ParsedCategory(NamedTuple):
    key: str
    """The form that all spellings of the category share."""
    value: float = math.nan
    """The number that the category spells, if any."""
    has_unit: bool = False
    is_number: bool = False


def _is_code(column: str, first_number: str | float, told: UserColumns) -> bool:
    if told.includes(column, "category", "number"):
        return told.includes(column, "category")
    if isinstance(first_number, str):
        return not _parse(first_number).has_unit
    # One id could be a shop's or a row counter's. Only as a number can a counter be muted later.
    return first_number.is_integer() and names_codes(column) and not names_ids(column)


def _code_key(number: float) -> str:
    return str(int(number)) if number.is_integer() else str(number)


def _any_numerals(categories: Iterable[str]) -> bool:
    return any(_parse(category).is_number for category in categories)


def _numeric_values(categories: Iterable[_ParsedCategory]) -> NDArray[np.float64]:
    """Return the number that each category spells, or NaN. NO_CATEGORY selects a last NaN."""
    values = [category.value for category in categories]
    return np.array([*values, math.nan])


def _parse(category: str) -> _ParsedCategory:
    if len(category) > MAX_NUMERAL_CHARACTERS:
        return _ParsedCategory(category_key(category))
    return _parse_short(category)


@lru_cache(maxsize=8192)
def _parse_short(category: str) -> _ParsedCategory:
    key = category_key(category)
    numeral = read_numeral(category)
    if numeral is None and is_digits(key):
        # The key of `TRUE` is 1.
        numeral = read_numeral(key)
    if numeral is None or abs(numeral.likeliest) > LARGEST_VALUE:
        return _ParsedCategory(key)
    return _ParsedCategory(key, numeral.likeliest, has_unit=bool(numeral.unit), is_number=True)
