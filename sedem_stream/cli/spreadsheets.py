"""Text in a CSV file that a spreadsheet will open, and will not run."""

import re
from typing import TypeVar

T = TypeVar("T")

# A sign alone, or before a number, is harmless.
_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.]*\Z))")


def escaped(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unescaped(value: T) -> T | str:
    """For a file that `predict` wrote, and that comes back with labels."""
    if isinstance(value, str) and value.startswith("'") and _FORMULA.match(value[1:]):
        return value[1:]
    return value
