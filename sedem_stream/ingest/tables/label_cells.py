"""The ways in which a cell holds several labels: as a list, or joined by a separator."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Collection, Container
from typing import Any

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.source import Label, label_of
from sedem_stream.ingest.tables.cells import WORDY, type_of
from sedem_stream.ingest.tables.profile import brief
from sedem_stream.notation.spellings import is_digits

# doccano joins labels with `#`, and spreadsheets' users with the others. The rarest in names leads.
SEPARATORS = "|;#,"
# `sedem predict` and `sedem suspects` join labels with this.
OWN_SEPARATOR = "|"
# `['billing']` as pandas and R's users save a list, or Label Studio's `{"choices": ["billing"]}`.
_SAVED_LIST = re.compile(
    r"""(?:\{\s*"choices":\s*)?(\[\s*(?:['"].*['"]\s*|\d+(?:[,\s]+\d+)*\s*)?\])\}?"""
    r"""|(\(['"].*['"],?\))"""
)


def unsaved(cell: Any) -> Any:
    """Return the list that a cell is or spells, or else the cell."""
    if isinstance(cell, dict) and cell.keys() == {"choices"}:
        return cell["choices"]
    found = _SAVED_LIST.fullmatch(cell.strip()) if isinstance(cell, str) else None
    if not found:
        return cell
    # NumPy leaves the commas out, and Python would then join the strings.
    with_commas = re.sub(r"'\s+'", "', '", found[1] or found[2])
    if "'" not in with_commas and '"' not in with_commas:
        with_commas = re.sub(r"(?<=\d)\s+(?=\d)", ",", with_commas)
    try:
        value = ast.literal_eval(with_commas)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return cell
    return list(value) if isinstance(value, list | tuple) else cell


def labels_of(cell: Any) -> list[Label]:
    """Return the distinct labels of a list, or that of a plain cell."""
    items = cell if isinstance(cell, list) else [cell]
    if any(isinstance(item, list | dict | bytes) for item in items):
        raise InvalidInput(f"{brief(cell)} is no label; give one value")
    return [label for label in dict.fromkeys(map(label_of, items)) if label is not None]


def parts_of(label: str, separators: str = SEPARATORS) -> list[str]:
    """Split a label that may be several. `C#` and `1,000` have one part each."""
    parts = split(label, separators)
    is_number = "#" not in label and type_of(label) not in WORDY
    return parts if all(parts) and not is_number else [label]


def split(text: str, separators: str) -> list[str]:
    return [part.strip() for part in re.split(f"[{re.escape(separators)}]", text)]


def find_joined(
    labels: Collection[str], singles: Container[str], separators: str = SEPARATORS
) -> tuple[str, str] | None:
    """Return the first label that is clearly several, and the separator that joins them.

    Either its parts are labels too, or they change places, as the levels of a hierarchy never do.
    """
    for separator in separators:
        orders: dict[frozenset[str], list[str]] = {}
        places = defaultdict[str, set[bool]](set)
        for label in labels:
            parts = parts_of(label, separator)
            if len(parts) < 2:
                continue
            is_reordered = orders.setdefault(frozenset(parts), parts) != parts
            for place, part in enumerate(dict.fromkeys(parts)):
                places[part].add(place == 0)
            # Commas also come in names, such as `Smith, John`, so they take more evidence.
            has_moved = separator != "," and any(len(places[part]) > 1 for part in parts)
            enough = any if separator == "#" and not is_digits(parts[-1]) else all
            if is_reordered or has_moved or enough(part in singles for part in parts):
                return label, separator
    return None


def written_set(labels: tuple[Label, ...]) -> str:
    """Write a set of labels as a cell that is read back as that set."""
    if all(set(str(label)).isdisjoint(SEPARATORS) for label in labels):
        return OWN_SEPARATOR.join(map(str, labels))
    return json.dumps(labels, ensure_ascii=False)
