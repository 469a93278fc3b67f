"""Lists of numbers that were saved as text, as pandas, NumPy and PostgreSQL write them."""

import json
import re
from collections.abc import Sequence
from typing import Any

from sedem_stream.ingest.options import ReadOptions
from sedem_stream.ingest.tables.cells import Record, is_gap
from sedem_stream.ingest.tables.columns import among

# Up to this length, a list beside other columns is more likely a range, a place or a colour.
SHORT_LIST_ITEMS = 4
# With no brackets, fewer could be a telephone number or one number in groups of thousands.
FEWEST_UNBRACKETED_ITEMS = 8
_BRACKETS = ("[]", "()", "{}")
_SCALAR = re.compile(r"np\.\w{1,12}\(([^()]*)\)")
_ARRAY = re.compile(r"(?:array|tensor)\((\[.*\])[^\]]*", re.DOTALL)


def find_list_columns(
    file: str, records: Sequence[Record], inputs: Sequence[str], options: ReadOptions
) -> list[str]:
    """Return those of `inputs` that the model knows, or the first `records` show, to be vectors."""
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
    list_columns = []
    long_list_columns = []
    for name in inputs:
        lists = _lists_in([row.get(name) for _, row in records])
        if lists:
            list_columns.append(name)
        if any(len(each) > SHORT_LIST_ITEMS or isinstance(each[0], list) for each in lists):
            long_list_columns.append(name)
    if long_list_columns:
        return long_list_columns
    is_only_input = len(inputs) == 1 and not options.model_columns
    if is_only_input or options.model_takes == "vector":
        return list_columns
    for name in list_columns:
        options.note(f"{file}: {name!r} is read as categories; for numbers, give each a column")
    return []


def _lists_in(cells: list[Any]) -> list[list[Any]]:
    """Return the lists that a column's texts spell, if most of its filled cells are such."""
    filled = [cell for cell in cells if cell not in _BRACKETS and not is_gap(cell)]
    parsed = (as_list(cell) for cell in filled if isinstance(cell, str))
    lists = [each for each in parsed if isinstance(each, list)]
    return lists if len(lists) * 2 > len(filled) else []


def as_list(cell: Any) -> Any:
    """Return the list that a text spells, or else the cell.

    Where NumPy has left numbers out, the list has Python's `...`, so that it can be refused.
    """
    if not isinstance(cell, str):
        return cell
    if cell.strip() in _BRACKETS:
        return None
    text = _SCALAR.sub(r"\1", cell.strip())
    if array := _ARRAY.fullmatch(text):
        text = array[1]
    has_brackets = text[:1] + text[-1:] in _BRACKETS
    try:
        if text.startswith("[["):
            return json.loads(text)
        inside = text[1:-1] if has_brackets else text
        items = inside.split(",") if "," in inside else inside.split()
        fewest_items = 2 if has_brackets else FEWEST_UNBRACKETED_ITEMS
        if len(items) < fewest_items:
            return cell
        return [... if item.strip() == "..." else float(item) for item in items]
    except (ValueError, RecursionError):
        return cell
