"""How to read the columns of a model's first rows, by their values and never their labels."""

from collections.abc import Iterable, Iterator

import numpy as np

from sedem_client.batch import NO_CATEGORY, Table
from sedem_client.texts import are_texts
from sedem_stream.settings import NO_TEXT, Settings

# Rows of counts have at least this many columns, and fill at most this share of their cells.
FEWEST_WORDS, SPARSE_SHARE = 4, 0.5
# An open vocabulary has at least this many columns, this share of which come only once.
VOCABULARY, RARE_SHARE = 32, 0.25

_MARKS: dict[type, str] = {str: "text", bytes: "photo"}


def column_kinds(
    held: dict[str, str], judged: Table, batch: Table, settings: Settings
) -> dict[str, str]:
    """The columns of texts, photos and embeddings, of which the model has `held` some to be so.

    Plain strings have a say if they are among the `judged` rows, and marks anywhere in the `batch`.
    """
    kinds, has_texts = dict(held), settings.text_stem != NO_TEXT
    for column, strings in _plain_strings(judged) if has_texts else ():
        if kinds.get(column, "text") == "text":
            kinds[column] = "text" if are_texts(strings) else ""
    for table in (batch, judged):
        for place, cells in table.contents.items():
            first = next(cell for cell in cells if cell is not None)
            kind = _MARKS.get(type(first), "embedding")
            if not kinds.get(column := table.columns[place]) and (has_texts or kind != "text"):
                kinds[column] = kind
    return {column: kind for column, kind in sorted(kinds.items()) if kind}


def are_counts(table: Table) -> bool:
    """Whether what a row says is mostly which columns it has, and an absent one means zero."""
    is_filled = ~np.isnan(table.numbers)
    numbers, uses = table.numbers[is_filled], is_filled.sum(0)
    # A table spells out its zeros, and a dictionary of counts does not.
    if not len(numbers) or numbers.min() <= 0 or (table.codes != NO_CATEGORY).any():
        return False
    if (uses := uses[uses > 0]).mean() > SPARSE_SHARE * len(table) or len(uses) < FEWEST_WORDS:
        return False
    is_open = len(uses) >= VOCABULARY and (uses == 1).mean() >= RARE_SHARE
    is_whole = (numbers == numbers.round()).all() and np.median(numbers) == 1
    # As TF-IDF leaves them.
    lengths = np.linalg.norm(np.nan_to_num(table.numbers[is_filled.any(1)]), axis=1)
    return bool(is_open or is_whole or np.allclose(lengths, 1))


def _plain_strings(table: Table) -> Iterator[tuple[str, Iterable[str]]]:
    categories = np.array(table.categories, object)
    for place in np.flatnonzero((table.codes != NO_CATEGORY).any(0)).tolist():
        codes = table.codes[:, place]
        yield table.columns[place], categories[codes[codes != NO_CATEGORY]]
