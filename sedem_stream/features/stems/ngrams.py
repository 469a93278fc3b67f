"""The text stem with no pretraining: counts of words and of their parts, hashed into one vector.

Each count is added to one element, with a random sign (Weinberger et al., 2009), so there is no
vocabulary to fit or to outgrow.
"""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Floats, Ints
from sedem_stream.features.stems.windows import cut
from sedem_stream.interruption import stop_if_abandoned

# Stored models depend on the values below.
MAX_TEXT_CHARACTERS = 20_000
MAX_WORD_CHARACTERS = 32
# These lengths of character n-grams were chosen on validation rows of HWU64 and Banking77.
CHARACTER_NGRAM_LENGTHS = (2, 3, 4)
WORD_WEIGHT = 0.6
WORD_PAIR_WEIGHT = 0.5
CHARACTER_NGRAMS_WEIGHT = 1.2

# Chinese and Japanese have no spaces, so each of their characters stands for a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# This is the punctuation of ASCII and Latin-1, typographic quotes and dashes, and that of Chinese
# and Japanese.
_PUNCTUATION = r"!-/:-@\[-`{-~\xa1-\xbf\u2010-\u205e\u3001-\u3003\u3008-\u301f"
WORD_PATTERN = rf"[{_UNSPACED}]|[^\s{_PUNCTUATION}{_UNSPACED}]{{1,{MAX_WORD_CHARACTERS}}}"
_TOKEN = re.compile(rf"{WORD_PATTERN}|[?!$%@#]")


@dataclass(frozen=True)
class NgramStem:
    """Hashes a text's words, pairs of words and character n-grams into `width` features.

    It has the interface of a `SentenceStem`. Its key is empty, since it is not pretrained.
    """

    width: int
    key = ""
    is_monolingual = False

    def __call__(self, texts: Sequence[str], *, repeatably: bool = False) -> Tensor:
        features = np.zeros((len(texts), self.width), np.float32)
        for row, text in enumerate(texts):
            stop_if_abandoned()
            features[row] = self._encode(text)
        return torch.from_numpy(features)

    def windows(self, text: str) -> list[str]:
        """Cut a text into windows that are short enough to be read whole."""
        return cut(text, MAX_TEXT_CHARACTERS - MAX_WORD_CHARACTERS)

    def _encode(self, text: str) -> Floats:
        words = _TOKEN.findall(fold_text(text[:MAX_TEXT_CHARACTERS]))
        distinct_pairs = dict.fromkeys(map(" ".join, pairwise(words)))
        keys = [string_hashes(distinct_pairs)]
        values = [np.full(len(distinct_pairs), WORD_PAIR_WEIGHT)]
        for word, count in Counter(words).items():
            word_keys, weights = _word_ngrams(word)
            keys.append(word_keys)
            values.append(weights * (1 + np.log(count)))
        return hashed_vector(np.concatenate(keys), np.concatenate(values), self.width)


def fold_text(text: str) -> str:
    """Remove the differences of letter case and of Unicode form."""
    return unicodedata.normalize("NFKC", text).casefold()


def string_hashes(strings: Iterable[str]) -> Ints:
    """Return a 32-bit hash of each string."""
    return np.array([zlib.crc32(string.encode(errors="replace")) for string in strings], np.int64)


def hashed_vector(keys: Ints, values: Floats, width: int) -> Floats:
    """Add each value to the element that its key picks, and scale the sum to a mean square of 1."""
    elements = (keys >> 1) % width
    signed_values = np.where(keys & 1, values, -values)
    vector = np.bincount(elements, signed_values, width)
    squared_norm = vector @ vector or 1
    return vector * (width / squared_norm) ** 0.5


@lru_cache(maxsize=1 << 15)
def _word_ngrams(word: str) -> tuple[Ints, Floats]:
    """Hash and weigh a word and its character n-grams, which its misspellings largely share."""
    marked = f"<{word}>"
    ngrams = []
    for length in CHARACTER_NGRAM_LENGTHS:
        for start in range(len(marked) - length + 1):
            # The prefix keeps an n-gram apart from a word with the same letters.
            ngrams.append("\0" + marked[start : start + length])
    ngram_weight = CHARACTER_NGRAMS_WEIGHT / len(ngrams) ** 0.5
    weights = [WORD_WEIGHT] + [ngram_weight] * len(ngrams)
    return string_hashes([word, *ngrams]), np.array(weights)
