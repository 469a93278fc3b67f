"""A row's mark: digests of its id, its input and its label.

Models store marks, so a row must get the same mark in every release.
"""

import hashlib
import math
import re
import unicodedata
from collections.abc import Collection, Iterable
from decimal import Decimal
from functools import lru_cache
from typing import Any

from sedem_stream.ingest.source import MarkedRow
from sedem_stream.ingest.tables.cells import GAP_WORDS
from sedem_stream.notation.column_names import fold_name

NO_ID = 0
_PADDED_FRACTION = re.compile(r"[-+]?[0-9]+\.[0-9]*0")
_TRUTHS = {"TRUE": "true", "True": "true", "FALSE": "false", "False": "false"}


def mark_row(position: int, name: str, content: bytes, label: Any) -> MarkedRow:
    """Digest a sample's id (`name`, which may be empty), its input's bytes and its label."""
    id_ = _digest(_encoded(name)) if name else NO_ID
    return MarkedRow(position, id_, _digest(content), _label_digest(_canonical_text(label)))


def _digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "little", signed=True)


def content_of(row: dict[str, Any], left_out: Collection[str | None]) -> bytes:
    """Serialise a row alike whatever its columns' order, its gaps and its file's format."""
    parts: list[str] = []
    for folded, name in _sorted_names(tuple(row)):
        if name in left_out:
            continue
        text = _canonical_text(row[name])
        if text.lower() not in GAP_WORDS:
            parts += (folded, text)
    return _encoded(unicodedata.normalize("NFC", "\0".join(parts)))


def _canonical_text(cell: Any) -> str:
    """Spell a cell in one way, since spreadsheets save `1.50` as `1.5`, and pandas `2` as `2.0`."""
    if isinstance(cell, str):
        text = cell.strip()
    elif cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    elif isinstance(cell, bytes):
        return hashlib.sha256(cell).hexdigest()
    elif isinstance(cell, Decimal):
        text = format(cell, "f")
    else:
        text = str(cell)
    if text[-1:] == "0" and _PADDED_FRACTION.fullmatch(text):
        return text.rstrip("0").rstrip(".")
    return _TRUTHS.get(text, text)


@lru_cache(256)
def _sorted_names(names: Iterable[str]) -> list[tuple[str, str]]:
    """Return each column's folded name and its own, in the order of the folded ones."""
    return sorted((fold_name(name), name) for name in names)


@lru_cache(4096)
def _label_digest(text: str) -> int:
    return _digest(_encoded(text))


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
