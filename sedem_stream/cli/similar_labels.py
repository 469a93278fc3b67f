"""Labels that differ only by case, spacing or punctuation, and so are probably one."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from sedem_stream.cli.display import some

# In `-1`, `1.5`, `10-19`, `A-` and `C#` the mark is part of the name. So are symbols, such as `<`.
_MEANT = re.compile(r"^-(?=\d)|(?<=\d)\W(?=\d)|[-#]$")


def similar_labels(labels: Iterable[object]) -> list[list[str]]:
    groups = defaultdict[str, list[str]](list)
    for label in dict.fromkeys(map(str, labels)):
        groups[_folded(label)].append(label)
    return [group for group in groups.values() if len(group) > 1]


def describe(groups: list[list[str]]) -> str:
    shown = some((" and ".join(map(repr, group[:4])) for group in groups), 5)
    return f"these labels differ only by case, spacing or punctuation: {shown}"


def _folded(label: str) -> str:
    text = "".join(unicodedata.normalize("NFKC", label).split()).removesuffix(".0")
    # Single letters are an alphabet, in which case is meant.
    text = text.casefold() if len(text) > 1 else text
    meant = {match.start() for match in _MEANT.finditer(text)}
    # P is punctuation, and Cf the marks that cannot be seen.
    kept = (
        character
        for at, character in enumerate(text)
        if at in meant or not unicodedata.category(character).startswith(("P", "Cf"))
    )
    return "".join(kept) or label
