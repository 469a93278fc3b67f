"""The columns that a model is to read from its first sample on, though they come only later.

The setting `late_columns` lists them as a JSON object. Each holds `"text"`, `"photo"`, `"plain"`
for numbers and categories, or an embedding's width. One that is `"unread"` turned out to mislead.
"""

import json
from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache

import numpy as np

from sedem_client.batch import Content, Table, Text
from sedem_client.values import as_table
from sedem_stream.errors import InvalidInput
from sedem_stream.settings import Settings

Declaration = str | int
TEXT, PHOTO, PLAIN, UNREAD = "text", "photo", "plain", "unread"


def declared_in(settings: Settings) -> dict[str, Declaration]:
    try:
        declared = json.loads(settings.late_columns)
    except (ValueError, RecursionError):
        declared = None
    if not isinstance(declared, dict) or not all(_is_valid(v, settings) for v in declared.values()):
        raise InvalidInput(
            'late_columns must be a JSON object of "text", "photo", "plain", "unread" or an '
            f"embedding's width, up to {settings.max_vector_width}"
        )
    return declared


def declaring(settings: Settings, columns: dict[str, Declaration]) -> Settings:
    declared = declared_in(settings) | columns
    return replace(settings, late_columns=json.dumps(declared, sort_keys=True))


def without_declared(settings: Settings, columns: Collection[str]) -> Settings:
    declared = {name: kind for name, kind in declared_in(settings).items() if name not in columns}
    return replace(settings, late_columns=json.dumps(declared, sort_keys=True))


def unread_in(settings: Settings) -> tuple[str, ...]:
    """Name the columns whose cells are to be read as missing."""
    return _unread_among(settings.late_columns)


def declaration_of(cell: Content) -> Declaration:
    if isinstance(cell, np.ndarray):
        return len(cell)
    return PHOTO if isinstance(cell, bytes) else TEXT


def declaring_row(settings: Settings) -> Table:
    """Return a row whose cells are missing, and yet show what each declared column holds."""
    declared = {name: kind for name, kind in declared_in(settings).items() if kind != UNREAD}
    blanks = {TEXT: Text(""), PHOTO: b"", PLAIN: None}
    cells = [
        np.full(kind, np.nan) if isinstance(kind, int) else blanks[kind]
        for kind in declared.values()
    ]
    return as_table(list(declared), [cells], 1)


@lru_cache(maxsize=64)
def _unread_among(late_columns: str) -> tuple[str, ...]:
    """Every row asks, so the JSON is read once."""
    return tuple(name for name, kind in json.loads(late_columns).items() if kind == UNREAD)


def _is_valid(declaration: object, settings: Settings) -> bool:
    if type(declaration) is int:
        return 0 < declaration <= settings.max_vector_width
    return declaration in (TEXT, PHOTO, PLAIN, UNREAD)
