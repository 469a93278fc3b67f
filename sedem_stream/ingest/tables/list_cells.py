"""Lists of numbers that were saved as text, as pandas, NumPy and PostgreSQL write them."""

import json
import re
from collections.abc import Sequence
from typing import Any

from sedem_stream.ingest.source import ReadOptions, Record
from sedem_stream.ingest.tables.cells import CellType, type_of
from sedem_stream.ingest.tables.columns import among

# Up to here a list beside other columns is more likely a range, a place or a colour.
SHORT = 4
# With no brackets, fewer could be a telephone number or one number in groups of thousands.
FEWEST_BARE = 8
_BRACKETS = ("[]", "()", "{}")
_SCALAR = re.compile(r"np\.\w{1,12}\(([^()]*)\)")
_ARRAY = re.compile(r"(?:array|tensor)\((\[.*\])[^\]]*", re.DOTALL)


def find_list_columns(
    file: str, records: Sequence[Record], inputs: Sequence[str], options: ReadOptions
) -> list[str]:
    """Those of `inputs` that the first `records` show to be vectors."""
    if not options.model_columns:
        return _guessed(file, records, inputs, options)
    kinds = options.model_inputs
    learned = among((name for name in options.model_columns if kinds.get(name) != "empty"), inputs)
    embeddings = among((name for name, kind in kinds.items() if kind == "embedding"), inputs)
    new = [name for name in inputs if name not in learned and options.purpose == "learn"]
    return [*embeddings, *_guessed(file, records, new, options)]


def _guessed(
    file: str, records: Sequence[Record], inputs: Sequence[str], options: ReadOptions
) -> list[str]:
    lengths = {}
    for name in inputs:
        cells = [row.get(name) for _, row in records if row.get(name) not in _BRACKETS]
        present = [cell for cell in cells if type_of(cell) is not CellType.MISSING]
        texts = [cell for cell in present if isinstance(cell, str)]
        found = [each for each in map(as_list, texts) if isinstance(each, list)]
        if len(found) * 2 > len(present):
            lengths[name] = max(len(each) + SHORT * isinstance(each[0], list) for each in found)
    if long := [name for name, length in lengths.items() if length > SHORT]:
        return long
    if (len(inputs) == 1 and not options.model_columns) or options.model_takes == "vector":
        return list(lengths)
    for name in lengths:
        options.note(f"{file}: {name!r} is read as categories; for numbers, give each a column")
    return []


def as_list(cell: Any) -> Any:
    """The list that a text spells, or else the cell. Where NumPy left numbers out, it has `...`."""
    if not isinstance(cell, str):
        return cell
    if cell.strip() in _BRACKETS:
        return None
    text = _SCALAR.sub(r"\1", cell.strip())
    text = match[1] if (match := _ARRAY.fullmatch(text)) else text
    has_brackets = text[:1] + text[-1:] in _BRACKETS
    try:
        if text.startswith("[["):
            return json.loads(text)
        items = (text[1:-1] if has_brackets else text).split("," if "," in text else None)
        if len(items) < (2 if has_brackets else FEWEST_BARE):
            return cell
        return [... if item.strip() == "..." else float(item) for item in items]
    except (ValueError, RecursionError):
        return cell
