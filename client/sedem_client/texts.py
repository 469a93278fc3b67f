"""Telling a column of free text from one of categories, alike for the model and the command."""

import re
from collections import Counter
from collections.abc import Iterable

# Strings are texts if they have this many words on average.
SENTENCE_WORDS = 4
# Shorter ones, such as titles, are texts if they have this many and seldom repeat.
PHRASE_WORDS = 2.5
# To tell that they seldom repeat takes this many distinct strings. All three are judgements.
MIN_DISTINCT_PHRASES = 16
# Only this many characters of a string are looked at.
HEAD_CHARACTERS = 200
# Thai, Lao, Japanese and Chinese have no spaces, and about two characters to a word.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")


def are_texts(strings: Iterable[str]) -> bool:
    """Say whether a column's strings, given with their repeats, are free text.

    >>> are_texts(["Where is my card?"]), are_texts(["New York", "Rio de Janeiro"])
    (True, False)
    """
    counts = Counter(strings)
    seldom_repeat = len(counts) >= MIN_DISTINCT_PHRASES and 2 * len(counts) > counts.total()
    least_words = PHRASE_WORDS if seldom_repeat else SENTENCE_WORDS
    return sum(map(count_words, counts)) >= least_words * max(len(counts), 1)


def count_words(string: str) -> float:
    """Estimate a string's words. Numbers do not count, so that a timestamp is no sentence."""
    head = string[:HEAD_CHARACTERS]
    spaced_words = sum(any(map(str.isalpha, word)) for word in head.split())
    unspaced_words = len(_UNSPACED.findall(head)) / 2
    return max(spaced_words, unspaced_words)
