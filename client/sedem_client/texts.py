"""Telling a column of free text from one of categories, alike for the model and the command."""

import re
from collections import Counter
from collections.abc import Iterable

# Strings with this many words on average are texts.
SENTENCE_WORDS = 4
# So are shorter ones, such as titles, if there are this many and they are most of the column.
PHRASE_WORDS, PHRASES = 2.5, 16
# Characters of a string that are looked at.
HEAD = 200
# Thai, Lao, Japanese and Chinese have no spaces, and about two characters to a word.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")


def are_texts(strings: Iterable[str]) -> bool:
    """Of a column's strings, with their repeats.

    >>> are_texts(["Where is my card?"]), are_texts(["New York", "Rio de Janeiro"])
    (True, False)
    """
    counts = Counter(strings)
    seldom_repeat = len(counts) >= PHRASES and 2 * len(counts) > counts.total()
    least = PHRASE_WORDS if seldom_repeat else SENTENCE_WORDS
    return sum(map(count_words, counts)) >= least * max(len(counts), 1)


def count_words(string: str) -> float:
    """Numbers are none, so that a timestamp is no sentence."""
    spaced = sum(any(map(str.isalpha, word)) for word in string[:HEAD].split())
    return max(spaced, len(_UNSPACED.findall(string[:HEAD])) / 2)
