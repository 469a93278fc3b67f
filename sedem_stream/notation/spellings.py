"""One label or category, in the spellings that spreadsheets, pandas and keyboards give it.

Models know their categories by a hash of `category_key`, so what it returns must never change.
"""

import re
import unicodedata
from collections.abc import Iterable

from sedem_client.results import Label

# Excel writes a boolean in its user's language, always in capitals.
_EXCEL_TRUTHS = {
    **dict.fromkeys(("WAHR", "VRAI", "VERDADERO", "VERDADEIRO", "VERO", "WAAR"), "1"),
    **dict.fromkeys(("FALSCH", "FAUX", "FALSO", "ONWAAR"), "0"),
}
_TRUTHS = {"true": "1", "false": "0"}
# pandas writes whole numbers like this as soon as their column has a gap.
_WHOLE_AS_FLOAT = re.compile(r"(-?[0-9]+)[.,]00?")


def label_key(label: Label) -> str:
    """Return the text that all spellings of a label share. Letter case and zeros in front count.

    >>> [label_key(label) for label in ("TRUE", "1.0", 1, "007", "Billing")]
    ['1', '1', '1', '007', 'Billing']
    """
    # macOS stores an accent apart from its letter.
    text = unicodedata.normalize("NFC", str(label).strip())
    whole = _WHOLE_AS_FLOAT.fullmatch(text)
    if whole:
        return whole[1]
    return _TRUTHS.get(text.lower()) or _EXCEL_TRUTHS.get(text, text)


def category_key(category: str) -> str:
    """Return the text that all spellings of a category share.

    >>> [category_key(category) for category in (" PRO", "02134", "2134.0", "M")]
    ['pro', '2134', '2134', 'M']
    """
    text = label_key(" ".join(category.split()))
    if is_digits(text):
        # A spreadsheet drops the zeros in front.
        return text.lstrip("0") or "0"
    # Single letters are an alphabet, in which case is meant.
    return text.casefold() if len(text) > 1 else text


def is_digits(text: str) -> bool:
    return text.isascii() and text.isdigit()


class LabelSpellings:
    """Gives each label the spelling in which it first came."""

    def __init__(self, known: Iterable[Label]) -> None:
        self._known: set[str] = set()
        self._firsts: dict[str, Label] = {}
        for label in known:
            self._known.add(str(label))
            self._firsts.setdefault(label_key(label), label)

    def first(self, label: Label) -> Label:
        """Return a label's first spelling. A model that has learned two spellings keeps both."""
        if str(label) in self._known:
            return label
        return self._firsts.setdefault(label_key(label), label)
