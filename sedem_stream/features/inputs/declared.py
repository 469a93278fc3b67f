"""Declared columns: those that a model reads from its first sample on, though they come later.

The setting `late_columns` declares them in a JSON object. Each column holds `"text"`, `"photo"`,
`"plain"` for numbers and categories, or an embedding of the width that is given. The cells of a
column that is declared `"unread"` are read as missing, because they turned out to mislead.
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
TEXT = "text"
PHOTO = "photo"
PLAIN = "plain"
UNREAD = "unread"


def declared_in(settings: Settings) -> dict[str, Declaration]:
    """Return each declared column's declaration, or refuse a malformed setting."""
    return _parse(settings.late_columns, settings.max_vector_width)


def declaring(settings: Settings, columns: dict[str, Declaration]) -> Settings:
    """Return the settings with these columns declared too."""
    declared = declared_in(settings) | columns
    return replace(settings, late_columns=json.dumps(declared, sort_keys=True))


def without_declared(settings: Settings, columns: Collection[str]) -> Settings:
    """Return the settings with these columns no longer declared."""
    declared = {name: kind for name, kind in declared_in(settings).items() if name not in columns}
    return replace(settings, late_columns=json.dumps(declared, sort_keys=True))


def unread_in(settings: Settings) -> tuple[str, ...]:
    """Name the columns whose cells are to be read as missing."""
    return _unread_columns(settings.late_columns)


def declaration_of(cell: Content) -> Declaration:
    """Return the declaration of a column that holds cells like this one."""
    if isinstance(cell, np.ndarray):
        return len(cell)
    return PHOTO if isinstance(cell, bytes) else TEXT


def declaring_row(settings: Settings) -> Table:
    """Return a row whose cells are missing, and whose types show what each declared column holds.

    The row is cached, and must not be changed.
    """
    return _declaring_row(settings.late_columns, settings.max_vector_width)


@lru_cache(maxsize=64)
def _declaring_row(late_columns: str, max_width: int) -> Table:
    blanks = {TEXT: Text(""), PHOTO: b"", PLAIN: None}
    cells: dict[str, object] = {}
    for column, declaration in _parse(late_columns, max_width).items():
        if isinstance(declaration, int):
            cells[column] = np.full(declaration, np.nan)
        elif declaration != UNREAD:
            cells[column] = blanks[declaration]
    return as_table(list(cells), [cells.values()], 1)


@lru_cache(maxsize=64)
def _unread_columns(late_columns: str) -> tuple[str, ...]:
    return tuple(name for name, kind in json.loads(late_columns).items() if kind == UNREAD)


def _parse(late_columns: str, max_width: int) -> dict[str, Declaration]:
    try:
        declared = json.loads(late_columns)
    except (ValueError, RecursionError):
        declared = None
    if isinstance(declared, dict) and all(_is_valid(each, max_width) for each in declared.values()):
        return declared
    raise InvalidInput(
        'late_columns must be a JSON object of "text", "photo", "plain", "unread" or an '
        f"embedding's width, up to {max_width}"
    )


def _is_valid(declaration: object, max_width: int) -> bool:
    if type(declaration) is int:
        return 0 < declaration <= max_width
    return declaration in (TEXT, PHOTO, PLAIN, UNREAD)
