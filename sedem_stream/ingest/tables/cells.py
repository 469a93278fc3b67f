"""One cell of a table.

A cell's value depends on its text and the file's decimal mark alone, never on the rest of its
column. A file of one row is therefore read just as the file that the model learned from was.
"""

import math
import re
from decimal import Decimal
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from sedem_stream.ingest.photos import has_photo_suffix, is_photo
from sedem_stream.notation.numerals import Numeral, read_numeral


class CellType(Enum):
    MISSING = auto()
    NUMBER = auto()
    """A number that needs no decimal mark: 12, $12, 1e3, true, or a typed number."""
    POINT = auto()
    """A number that can only have a decimal point, such as 1.5."""
    COMMA = auto()
    """A number that can only have a decimal comma, such as 1,5."""
    POINT_OR_THOUSANDS = auto()
    """A number such as 1.234, whose point more likely marks decimals than thousands."""
    DECIMALS_OR_THOUSANDS = auto()
    """A number such as 1,234 or 1.234 €, of which neither reading is the likelier."""
    DIGIT_GROUPS = auto()
    """Digits that make no number, such as 10.0.0.1."""
    TEXT = auto()
    PHOTO = auto()
    """A photo's bytes, alone or as Hugging Face's `{"bytes": ..., "path": ...}`."""
    UNUSABLE = auto()
    """A number beyond float32, a ragged list, or an object or bytes that are no photo."""

    # Every cell is counted by its type, and Enum's own hash is a call into Python.
    __hash__ = object.__hash__


class Quoted(str):
    """A CSV cell in quotation marks, by which R tells the text `"NA"` from a gap."""


class LocatedCell(NamedTuple):
    line: int
    cell: Any


Record = tuple[int, dict[str, Any]]
"""A line's number, and its raw cells under their columns' names."""

Shape = tuple[int, ...]
"""The type of a cell that holds a whole vector or image."""

MARKED_NUMBER_TYPES = {
    CellType.POINT,
    CellType.COMMA,
    CellType.POINT_OR_THOUSANDS,
    CellType.DECIMALS_OR_THOUSANDS,
}
NUMBER_TYPES = {CellType.NUMBER, *MARKED_NUMBER_TYPES}
WORD_TYPES = {CellType.TEXT, CellType.DIGIT_GROUPS}
"""The types of a string that is no number."""

# A longer text seldom recurs, so it is not cached, and it is no number with a unit.
SHORT_TEXT_CHARACTERS = 200
CACHED_TEXTS = 4096
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
GAP_WORDS = {"", "?", "#n/a", "n/a", "na", "<na>", "nan", "null", r"\n"}
_TRUTHS = {"true": 1.0, "false": 0.0}
_DIGIT_GROUPS = re.compile(r"[-+−(]?\d[\d,.'’\s]*[-)]?")
_WITH_UNIT = re.compile(r"\s*([-+−]?[\d.,'’\s]*\d)\s*([^\d\s.,][^\d]{0,11}[23]?)")
# This is a fast path for most cells that miss the cache. Three decimals could also be thousands.
_PLAIN_FRACTION = re.compile(r"-?[0-9]{1,18}\.(?:[0-9]{1,2}|[0-9]{4,40})")


def type_of(cell: Any) -> CellType | Shape:
    match cell:
        case str():
            return _cached_type(cell) if len(cell) <= SHORT_TEXT_CHARACTERS else _type_of_text(cell)
        case None | [] | b"":
            return CellType.MISSING
        case float() if math.isnan(cell):
            return CellType.MISSING
        case int() | float() | Decimal():
            fits = -LARGEST_FLOAT32 <= cell <= LARGEST_FLOAT32
            return CellType.NUMBER if fits else CellType.UNUSABLE
        case list():
            return _shape_of(cell)
        case bytes() if is_photo(cell):
            return CellType.PHOTO
        case {"bytes": bytes() | None as data, "path": str() | None as path}:
            if data or not path:
                return type_of(data)
            return CellType.PHOTO if has_photo_suffix(path) else CellType.UNUSABLE
        case dict() | bytes():
            return CellType.UNUSABLE
    return CellType.TEXT


def is_gap(cell: Any) -> bool:
    return type_of(cell) is CellType.MISSING


def value_of(cell: Any, mark: str) -> float | str | None:
    """Read a cell as a number with this decimal mark, or else as a category. A gap is None."""
    if isinstance(cell, str):
        is_short = len(cell) <= SHORT_TEXT_CHARACTERS
        return _cached_value(cell, mark) if is_short else _value_of_text(cell, mark)
    if isinstance(cell, int | float | Decimal):
        return None if math.isnan(cell) else float(cell)
    return None if is_gap(cell) else str(cell)


def as_category(cell: Any) -> str | None:
    """Read a cell as a category, even if it looks like a number. A gap is None."""
    if is_gap(cell):
        return None
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).strip()


def without_unit(cell: Any) -> tuple[Any, str]:
    """Split `5 kg` into `5` and `kg`. Any other cell comes back whole, with no unit."""
    is_short = isinstance(cell, str) and len(cell) <= SHORT_TEXT_CHARACTERS
    if is_short and type_of(cell) is CellType.TEXT:
        found = _WITH_UNIT.fullmatch(cell)
        if found:
            return found[1], found[2].strip()
    return cell, ""


def _type_of_text(text: str) -> CellType:
    if _PLAIN_FRACTION.fullmatch(text):
        return CellType.POINT
    text = text.strip()
    if text.lower() in GAP_WORDS:
        return CellType.MISSING
    numeral = _numeral(text)
    if numeral is None:
        return CellType.DIGIT_GROUPS if _DIGIT_GROUPS.fullmatch(text) else CellType.TEXT
    if abs(numeral.likeliest) > LARGEST_FLOAT32:
        return CellType.UNUSABLE
    if numeral.by_point is None:
        return CellType.COMMA
    if numeral.by_comma is None:
        return CellType.POINT
    if numeral.by_point == numeral.by_comma:
        return CellType.NUMBER
    if "." in text and not numeral.is_money:
        return CellType.POINT_OR_THOUSANDS
    return CellType.DECIMALS_OR_THOUSANDS


def _value_of_text(text: str, mark: str) -> float | str | None:
    text = text.strip()
    if text.lower() in GAP_WORDS:
        return None
    numeral = _numeral(text)
    number = None if numeral is None else numeral.value(mark)
    return text if number is None else number


_cached_type = lru_cache(CACHED_TEXTS)(_type_of_text)
_cached_value = lru_cache(CACHED_TEXTS)(_value_of_text)


def _numeral(text: str) -> Numeral | None:
    truth = _TRUTHS.get(text.lower())
    return read_numeral(text) if truth is None else Numeral(truth, truth)


def _shape_of(cell: list[Any]) -> CellType | Shape:
    try:
        array = np.array(cell)
    except ValueError:
        return CellType.UNUSABLE
    holds_numbers = array.size and array.dtype.kind in "biuf"
    if holds_numbers and (np.abs(array) <= LARGEST_FLOAT32).all():
        return array.shape
    return CellType.UNUSABLE
