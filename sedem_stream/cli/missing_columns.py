"""Finding the columns that a model has learned from, but for which a file has no value."""

import math
from typing import Any

from sedem_client import Status
from sedem_client.dates import date_columns

# The table reader itself names a column that is absent, or an empty one of numbers or categories.
_KINDS_WITH_NO_NOTE = ("date", "text", "photo", "embedding")


class MissingColumns:
    """The model's columns that have been absent or empty in every row so far."""

    def __init__(self, status: Status) -> None:
        inputs = status.inputs if status.columns else {}
        self._kinds = {name: kind for name, kind in inputs.items() if kind != "empty"}
        self._present: set[str] = set()

    def add(self, rows: Any) -> None:
        """Strike off each column in which one of a batch's rows has a value."""
        for name, kind in list(self._kinds.items()):
            # A date is sent as several cells, which are all filled or all empty.
            key = date_columns(name)[0] if kind == "date" else name
            cells = [row[key] for row in rows if isinstance(row, dict) and key in row]
            if cells:
                self._present.add(name)
            if any(map(_has_value, cells)):
                del self._kinds[name]

    @property
    def names(self) -> list[str]:
        return list(self._kinds)

    @property
    def unreported(self) -> list[str]:
        """The missing columns that the table reader has said nothing about."""
        empty = [name for name in self._kinds if name in self._present]
        return [name for name in empty if self._kinds[name] in _KINDS_WITH_NO_NOTE]


def _has_value(cell: Any) -> bool:
    if isinstance(cell, float):
        return not math.isnan(cell)
    if isinstance(cell, str | bytes | list):
        return len(cell) > 0
    return cell is not None
