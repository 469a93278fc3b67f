"""How to read the columns of a model's first rows, by their values and never their labels."""

import re
from collections.abc import Iterator

import numpy as np

from sedem_client.batch import NO_CATEGORY, Table
from sedem_stream.learner.settings import NO_TEXT, Settings
from sedem_stream.learner.stems.ngrams import UNSPACED

# Strings with this many words on average are texts.
SENTENCE_WORDS = 4
# So are shorter ones, such as titles, if there are this many and most of them come only once.
PHRASE_WORDS, PHRASES = 2.5, 16
# Rows are counts if they have this many columns, this share of which come only once, and if no more
# than this share of their cells is filled.
COUNTED_COLUMNS, RARE_SHARE, SPARSE_SHARE = 32, 0.25, 0.25

_HEAD = 200
_UNSPACED = re.compile(f"[{UNSPACED}\u0e00-\u0eff]")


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
    words = np.array([_count_words(string) for string in table.categories])
    for place in np.flatnonzero((table.codes != NO_CATEGORY).any(0)).tolist():
        codes = table.codes[:, place]
        distinct, counts = np.unique(codes[codes != NO_CATEGORY], return_counts=True)
        seldom_repeat = len(distinct) >= PHRASES and 2 * len(distinct) > counts.sum()
        least = PHRASE_WORDS if seldom_repeat else SENTENCE_WORDS
        yield table.columns[place], bool(words[distinct].mean() >= least)


def are_counts(table: Table) -> bool:
    """Whether the columns are an open vocabulary, of which each row has a few."""
    uses = ((abs(table.numbers) > 0) | (table.codes != NO_CATEGORY)).sum(0)
    # A table spells out its zeros, and a dictionary of counts does not.
    if len(uses := uses[uses > 0]) < COUNTED_COLUMNS or (table.numbers == 0).any():
        return False
    return bool((uses == 1).mean() >= RARE_SHARE and uses.mean() <= SPARSE_SHARE * len(table))


def _count_words(string: str) -> float:
    """Numbers are none, so that a timestamp is no sentence. Some scripts leave out the spaces."""
    spaced = sum(any(map(str.isalpha, word)) for word in string[:_HEAD].split())
    return max(spaced, len(_UNSPACED.findall(string[:_HEAD])) / 2)
