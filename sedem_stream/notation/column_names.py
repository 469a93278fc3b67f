"""What the name of a column says about it."""

import re
from collections.abc import Collection

_CODE_WORDS = {
    *("code", "id", "zip", "zipcode", "postcode", "postalcode", "pincode", "plz", "cep"),
    *("sku", "ean", "upc", "gtin", "isbn", "barcode", "mcc", "naics", "fips", "phone"),
}
_ORDER_WORDS = {
    *("id", "index", "row", "seq", "sequence", "order", "number", "no", "nr", "key"),
    *("at", "date", "time", "timestamp", "ts", "created", "updated"),
}
_WHEN_LABELLED = re.compile(
    r"(annotated|annotation|labell?ed|labell?ing) (at|on|id|date|time|timestamp)"
)
# Label Studio writes these beside `annotation_id`. They describe the annotation, and not its task.
_LABEL_STUDIO = {"annotator", "created at", "updated at", "lead time"}


def fold_name(name: str) -> str:
    """Return a name without the differences of letter case and spacing."""
    return re.sub(r"[\s_]+", " ", name).strip().casefold()


def names_codes(name: str) -> bool:
    """Say whether whole numbers in a column of this name stand for things, and measure nothing.

    >>> [names_codes(name) for name in ("ZIP", "storeId", "lines of code", "paid")]
    [True, True, False, False]
    """
    words = _words(name)
    return bool(words) and words[-1] in _CODE_WORDS and {"of", "per"}.isdisjoint(words)


def names_ids(name: str) -> bool:
    """Say whether a name ends in `id`, so that its column may count the rows or hold codes."""
    return _words(name)[-1:] == ["id"]


def names_order(name: str) -> bool:
    """Say whether numbers that only ever rise under this name are a clock or a counter."""
    return not _ORDER_WORDS.isdisjoint(_words(name)[-1:])


def labelling_columns(names: Collection[str]) -> list[str]:
    """Return those of a table's columns that a labelling tool adds about its own work."""
    folded = {name: " ".join(_words(name)) for name in names}
    of_tool = _LABEL_STUDIO if "annotation id" in folded.values() else set()
    return [
        name
        for name, words in folded.items()
        if words in of_tool or _WHEN_LABELLED.fullmatch(words)
    ]


def _words(name: str) -> list[str]:
    """Split a name into lower-case words, at punctuation and at the capitals of camelCase."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W_]+", spaced.casefold())
