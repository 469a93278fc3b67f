"""The columns that a model is to read from its first sample on, though they come only later.

The setting `late_columns` lists them as a JSON object. Each holds `"text"`, `"photo"`, `"plain"`
for numbers and categories, or an embedding's width.
"""

import json
from dataclasses import replace

import numpy as np

from sedem_client.batch import Content, Table, Text
from sedem_client.values import as_table
from sedem_stream.errors import InvalidInput
from sedem_stream.settings import Settings

Declaration = str | int
TEXT, PHOTO, PLAIN = "text", "photo", "plain"


def declared_in(settings: Settings) -> dict[str, Declaration]:
    try:
        declared = json.loads(settings.late_columns)
    except (ValueError, RecursionError):
        declared = None
    if not isinstance(declared, dict) or not all(_is_valid(v, settings) for v in declared.values()):
        raise InvalidInput(
            'late_columns must be a JSON object of "text", "photo", "plain" or an '
            f"embedding's width, up to {settings.max_vector_width}"
        )
    return declared


def declaring(settings: Settings, columns: dict[str, Declaration]) -> Settings:
    declared = declared_in(settings) | columns
    return replace(settings, late_columns=json.dumps(declared, sort_keys=True))


def declaration_of(cell: Content) -> Declaration:
    if isinstance(cell, np.ndarray):
        return len(cell)
    return PHOTO if isinstance(cell, bytes) else TEXT


def declaring_row(settings: Settings) -> Table:
    """Return a row whose cells are missing, and yet show what each declared column holds."""
    declared = declared_in(settings)
    blanks = {TEXT: Text(""), PHOTO: b"", PLAIN: None}
    cells = [
        np.full(kind, np.nan) if isinstance(kind, int) else blanks[kind]
        for kind in declared.values()
    ]
    return as_table(list(declared), [cells], 1)


def _is_valid(declaration: object, settings: Settings) -> bool:
    if type(declaration) is int:
        return 0 < declaration <= settings.max_vector_width
    return declaration in (TEXT, PHOTO, PLAIN)
