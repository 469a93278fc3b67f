"""Detecting what a table's columns hold, from their values and never from the labels."""

import numpy as np

from sedem_client.batch import NO_CATEGORY, Content, Table
from sedem_client.texts import PHRASE_WORDS, are_texts
from sedem_stream.settings import NO_TEXT, Settings

# These thresholds are judgements, meant to tell word counts from measurements with many gaps.
# Rows of word counts have at least this many columns, and fill at most this share of their cells.
MIN_WORDS = 4
MAX_FILLED_SHARE = 0.5
# An open vocabulary has at least this many words, and at least this share of them come only once.
MIN_OPEN_VOCABULARY = 32
MIN_RARE_SHARE = 0.25


def column_kinds(
    current: dict[str, str], judged: Table, batch: Table, settings: Settings
) -> dict[str, str]:
    """Find the content columns, and say whether each holds a `text`, `photo` or `embedding`.

    `current` gives the columns that the model already reads so. Plain strings count only in the
    `judged` rows, which may also show that a current column of texts holds categories after all.
    A cell whose type marks it counts anywhere in the `batch`.
    """
    kinds = dict(current)
    if settings.text_stem != NO_TEXT:
        for column, holds_texts in _judge_strings(judged).items():
            if holds_texts:
                kinds.setdefault(column, "text")
            elif kinds.get(column) == "text":
                del kinds[column]
    kinds = marked_kinds(judged, settings) | marked_kinds(batch, settings) | kinds
    return dict(sorted(kinds.items()))


def marked_kinds(table: Table, settings: Settings) -> dict[str, str]:
    """Find the columns that have a `Text`, bytes or an array. The first such cell decides."""
    kinds = {}
    for index, cells in table.contents.items():
        kind = _kind_of(next(cell for cell in cells if cell is not None))
        if kind != "text" or settings.text_stem != NO_TEXT:
            kinds[table.columns[index]] = kind
    return kinds


def are_counts(table: Table) -> bool:
    """Say whether the rows look like sparse word counts, in which an absent column means zero."""
    # A table spells out its zeros, and a dictionary of counts does not.
    if (table.codes != NO_CATEGORY).any() or (table.numbers <= 0).any():
        return False
    is_filled = ~np.isnan(table.numbers)
    rows_per_word = is_filled.sum(0)
    rows_per_word = rows_per_word[rows_per_word > 0]
    words = len(rows_per_word)
    if words < MIN_WORDS or rows_per_word.mean() > MAX_FILLED_SHARE * len(table):
        return False

    rare_share = (rows_per_word == 1).mean()
    is_open_vocabulary = words >= MIN_OPEN_VOCABULARY and rare_share >= MIN_RARE_SHARE
    numbers = table.numbers[is_filled]
    are_small_integers = (numbers == numbers.round()).all() and np.median(numbers) == 1
    # TF-IDF gives each row unit length.
    lengths = np.linalg.norm(np.nan_to_num(table.numbers[is_filled.any(1)]), axis=1)
    return bool(is_open_vocabulary or are_small_integers or np.allclose(lengths, 1))


def _kind_of(cell: Content) -> str:
    if isinstance(cell, str):
        return "text"
    return "photo" if isinstance(cell, bytes) else "embedding"


def _judge_strings(table: Table) -> dict[str, bool]:
    """Say of each column that has plain strings whether they are texts, and not categories."""
    if not table.categories:
        return {}
    # This runs for every row of the warm-up, so words are counted only in columns with a phrase.
    # The last entry is the one that NO_CATEGORY selects.
    may_be_phrase = np.array([*map(_may_be_phrase, table.categories), False])
    has_phrase = np.asarray(may_be_phrase[table.codes].any(0))
    has_string = table.codes != NO_CATEGORY
    categories = np.array(table.categories, object)

    verdicts = {}
    for index in np.flatnonzero(has_string.any(0)).tolist():
        column = table.columns[index]
        verdicts[column] = False
        if has_phrase[index]:
            codes = table.codes[has_string[:, index], index]
            verdicts[column] = are_texts(categories[codes].tolist())
    return verdicts


def _may_be_phrase(string: str) -> bool:
    """Rule out a string that has too few words for a text. Some scripts have no spaces."""
    return not string.isascii() or len(string.split()) >= PHRASE_WORDS
