"""Labels that differ only by case, spacing or punctuation, and so are probably one."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from sedem_stream.cli.output.display import some
from sedem_stream.cli.output.notes import note

# Punctuation that is part of a label's meaning, as in `-1`, `1.5`, `10-19`, `A-` and `C#`.
_MEANINGFUL_PUNCTUATION = re.compile(r"^-(?=\d)|(?<=\d)\W(?=\d)|[-#]$")
# Unicode's categories for punctuation and for invisible marks. Symbols such as `<` are kept.
_IGNORED_CATEGORIES = ("P", "Cf")
GROUPS_SHOWN = 5
LABELS_SHOWN_PER_GROUP = 4


def note_similar_labels(
    labels: Iterable[object], advice: str = "`sedem rename` merges two"
) -> None:
    groups = similar_labels(labels)
    if not groups:
        return
    listings = [" and ".join(map(repr, group[:LABELS_SHOWN_PER_GROUP])) for group in groups]
    shown = some(listings, GROUPS_SHOWN)
    note(f"these labels differ only by case, spacing or punctuation: {shown}; {advice}")


def similar_labels(labels: Iterable[object]) -> list[list[str]]:
    """Return each group of two or more labels that look like spellings of one label."""
    groups = defaultdict[str, list[str]](list)
    for label in dict.fromkeys(map(str, labels)):
        groups[_normalised(label)].append(label)
    return [group for group in groups.values() if len(group) > 1]


def _normalised(label: str) -> str:
    text = unicodedata.normalize("NFKC", label)
    text = "".join(text.split()).removesuffix(".0")
    # Labels that are single letters form an alphabet, in which case matters.
    if len(text) > 1:
        text = text.casefold()
    meaningful = {match.start() for match in _MEANINGFUL_PUNCTUATION.finditer(text)}
    kept = ""
    for index, character in enumerate(text):
        is_ignored = unicodedata.category(character).startswith(_IGNORED_CATEGORIES)
        if index in meaningful or not is_ignored:
            kept += character
    return kept or label
