"""The ways in which a cell holds several labels: as a list, or joined by a separator."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Collection, Container
from typing import Any, NamedTuple

from sedem_client.targets import Label
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.source import label_of
from sedem_stream.ingest.tables.cells import WORD_TYPES, type_of
from sedem_stream.ingest.wording import brief
from sedem_stream.notation.spellings import is_digits

# doccano joins labels with `#`, and spreadsheets' users with the others. They are tried in this
# order, since the first are the rarest within a name.
SEPARATORS = "|;#,"
# `sedem predict` and `sedem suspects` join labels with this.
OUTPUT_SEPARATOR = "|"
# This is far more than a model takes. Past it, a faulty column of labels costs no more memory.
MOST_LABELS_KEPT = 1 << 16
# This matches `['billing']`, as pandas saves a list, and Label Studio's `{"choices": ["billing"]}`.
_SAVED_LIST = re.compile(
    r"""(?:\{\s*"choices":\s*)?(\[\s*(?:['"].*['"]\s*|\d+(?:[,\s]+\d+)*\s*)?\])\}?"""
    r"""|(\(['"].*['"],?\))"""
)


class JoinedLabel(NamedTuple):
    label: str
    separator: str


def parse_list(cell: Any) -> Any:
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
    is_number = "#" not in label and type_of(label) not in WORD_TYPES
    return parts if all(parts) and not is_number else [label]


def split(text: str, separators: str) -> list[str]:
    return [part.strip() for part in re.split(f"[{re.escape(separators)}]", text)]


def find_joined(labels: Collection[str], singles: Container[str]) -> JoinedLabel | None:
    """Return the first label that is clearly several, and the separator that joins them."""
    for separator in SEPARATORS:
        label = _first_joined_by(separator, labels, singles)
        if label is not None:
            return JoinedLabel(label, separator)
    return None


def _first_joined_by(
    separator: str, labels: Collection[str], singles: Container[str]
) -> str | None:
    """Find a label whose parts are labels too, or change places, as a hierarchy's never do."""
    first_orders: dict[frozenset[str], list[str]] = {}
    has_led = defaultdict[str, set[bool]](set)
    for label in labels:
        parts = parts_of(label, separator)
        if len(parts) < 2:
            continue
        is_reordered = first_orders.setdefault(frozenset(parts), parts) != parts
        for index, part in enumerate(dict.fromkeys(parts)):
            has_led[part].add(index == 0)
        # Commas also come in names, such as `Smith, John`, so they take more evidence.
        has_moved = separator != "," and any(len(has_led[part]) > 1 for part in parts)

        are_singles = [part in singles for part in parts]
        # A `#` is rare within a name, other than before a number, so one known part is enough.
        one_is_enough = separator == "#" and not is_digits(parts[-1])
        has_known_parts = any(are_singles) if one_is_enough else all(are_singles)
        if is_reordered or has_moved or has_known_parts:
            return label
    return None


def format_label_set(labels: tuple[Label, ...]) -> str:
    """Write a set of labels as a cell that is read back as that set."""
    if all(set(str(label)).isdisjoint(SEPARATORS) for label in labels):
        return OUTPUT_SEPARATOR.join(map(str, labels))
    return json.dumps(labels, ensure_ascii=False)
