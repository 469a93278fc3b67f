"""How to read the columns of a model's first rows, by their values and never their labels."""

from collections.abc import Iterator

import numpy as np

from sedem_client.batch import NO_CATEGORY, Table
from sedem_client.texts import are_texts
from sedem_stream.learner.settings import NO_TEXT, Settings

# Rows of counts have at least this many columns, and fill at most this share of their cells.
FEWEST_WORDS, SPARSE_SHARE = 4, 0.5
# An open vocabulary has at least this many columns, this share of which come only once.
VOCABULARY, RARE_SHARE = 32, 0.25


def marked_kinds(table: Table, settings: Settings) -> dict[str, str]:
    """The columns whose cells say what they are, each by the first that does."""
    kinds = {}
    for place, cells in table.contents.items():
        first = next(cell for cell in cells if cell is not None)
        kind = (
            "text"
            if isinstance(first, str)
            else "photo"
            if isinstance(first, bytes)
            else "embedding"
        )
        if kind != "text" or settings.text_stem != NO_TEXT:
            kinds[table.columns[place]] = kind
    return kinds


def string_columns(table: Table) -> Iterator[tuple[str, bool]]:
    """Each column with plain strings, and whether they are free text and not categories."""
    categories = np.array(table.categories, object)
    for place in np.flatnonzero((table.codes != NO_CATEGORY).any(0)).tolist():
        codes = table.codes[:, place]
        yield table.columns[place], are_texts(categories[codes[codes != NO_CATEGORY]])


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
