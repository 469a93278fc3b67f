"""Users' text in a CSV file, as cells that a spreadsheet shows and does not run."""

import re

# What a spreadsheet would run. A sign alone, or before a number, is harmless.
FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.]*\Z))")


def inert(text: str) -> str:
    """Return the text as a cell that stays text."""
    # csv quotes only the line ending that it writes, so a carriage return would start a row.
    text = text.replace("\r", r"\r")
    return f"'{text}" if FORMULA.match(text) else text
