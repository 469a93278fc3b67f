"""Users' text in a CSV file, as cells that a spreadsheet shows and does not run."""

import re

# A spreadsheet would run a cell that starts so. A sign alone, or before a number, is harmless.
FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.]*\Z))")


def escape_formula(text: str) -> str:
    """Escape a text against CSV injection, so that a spreadsheet shows it as text."""
    # csv quotes only the line ending that it writes, so a carriage return would start a row.
    text = text.replace("\r", r"\r")
    return f"'{text}" if FORMULA.match(text) else text
