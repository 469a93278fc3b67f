"""One cell of a table.

A cell's value depends on its text and the file's decimal mark alone, never on the rest of its
column. A file of one row is therefore read just as the file that the model learned from was.
"""

import math
import re
from decimal import Decimal
from enum import Enum, auto
from functools import lru_cache
from typing import Any

import numpy as np

from sedem_stream.ingest.photos import has_photo_suffix, is_photo


class CellType(Enum):
    MISSING = auto()
    NUMBER = auto()
    """Needs no decimal mark: 12, 1e3, true, or a typed number."""
    POINT = auto()
    COMMA = auto()
    POINT_OR_THOUSANDS = auto()
    """1.234"""
    COMMA_OR_THOUSANDS = auto()
    """1,234"""
    QUANTITY = auto()
    """A number with a currency, a percent sign or brackets."""
    TEXT = auto()
    PHOTO = auto()
    """A photo's bytes, alone or as Hugging Face's `{"bytes": ..., "path": ...}`."""
    UNUSABLE = auto()

    # Every cell is counted by its type, and Enum's own hash is a call into Python.
    __hash__ = object.__hash__


class Quoted(str):
    """A CSV cell in quotation marks, by which R tells the text `"NA"` from a gap."""


Shape = tuple[int, ...]
"""The type of a cell that holds a whole vector or image."""

LONGEST_CACHED = 200
LARGEST = float(np.finfo(np.float32).max)
GAP_WORDS = {"", "?", "#n/a", "n/a", "na", "<na>", "nan", "null", r"\n"}
_TRUTHS = {"true": 1.0, "false": 0.0}
_QUANTITY = re.compile(r"[-+−(]?(?:[$€£¥]\s?)?-?\d[\d,.'’\s]*[-%$€£¥)]?")
_THOUSANDS = " \u00a0\u202f'’"


def _number_pattern(mark: str, other: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}{_THOUSANDS}][0-9]{{3}})+"
    return re.compile(rf"[-+−]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[-+]?[0-9]+)?")


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PYTHON = {
    mark: str.maketrans(mark + "−", ".-", other + _THOUSANDS) for mark, other in (".,", ",.")
}


def type_of(cell: Any) -> CellType | Shape:
    match cell:
        case str():
            return _cached_type(cell) if len(cell) <= LONGEST_CACHED else _type_of_text(cell)
        case None | [] | b"":
            return CellType.MISSING
        case float() if math.isnan(cell):
            return CellType.MISSING
        case int() | float() | Decimal():
            return CellType.NUMBER if -LARGEST <= cell <= LARGEST else CellType.UNUSABLE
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


def value_of(cell: Any, mark: str) -> float | str | None:
    """A number, a category, or None for a missing value."""
    if isinstance(cell, str):
        return (_cached_value if len(cell) <= LONGEST_CACHED else _value_of_text)(cell, mark)
    if isinstance(cell, int | float | Decimal):
        return None if math.isnan(cell) else float(cell)
    return None if type_of(cell) is CellType.MISSING else str(cell)


def _type_of_text(text: str) -> CellType:
    text = text.strip().lower()
    if text in GAP_WORDS:
        return CellType.MISSING
    by_point, by_comma = _number(text, "."), _number(text, ",")
    if by_point is None and by_comma is None:
        return CellType.QUANTITY if _QUANTITY.fullmatch(text) else CellType.TEXT
    if abs(by_point or by_comma or 0) > LARGEST:
        return CellType.UNUSABLE
    if by_point is None or by_comma is None:
        return CellType.COMMA if by_point is None else CellType.POINT
    if by_point == by_comma:
        return CellType.NUMBER
    return CellType.POINT_OR_THOUSANDS if "." in text else CellType.COMMA_OR_THOUSANDS


def _value_of_text(text: str, mark: str) -> float | str | None:
    text = text.strip()
    if text.lower() in GAP_WORDS:
        return None
    number = _number(text.lower(), mark)
    return text if number is None else number


_cached_type, _cached_value = lru_cache(4096)(_type_of_text), lru_cache(4096)(_value_of_text)


def _number(text: str, mark: str) -> float | None:
    if _NUMBERS[mark].fullmatch(text):
        return float(text.translate(_TO_PYTHON[mark]))
    return _TRUTHS.get(text)


def _shape_of(cell: list[Any]) -> CellType | Shape:
    try:
        array = np.array(cell)
    except ValueError:
        return CellType.UNUSABLE
    usable = array.size and array.dtype.kind in "biuf" and (np.abs(array) <= LARGEST).all()
    return array.shape if usable else CellType.UNUSABLE
