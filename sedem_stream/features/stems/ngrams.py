"""The text stem with no pretraining: counts of words and of their parts, hashed into one vector.

Each count is added to one place, with a random sign (Weinberger et al., 2009), so there is no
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

from sedem_stream.device import Floats, Ids
from sedem_stream.features.stems.windows import cut
from sedem_stream.interruption import stop_if_abandoned

# Stored models depend on the values below.
LONGEST_TEXT, LONGEST_WORD = 20_000, 32
CHARACTERS = (2, 3, 4)
WORD_WEIGHT, PAIR_WEIGHT, PARTS_WEIGHT = 0.6, 0.5, 1.2
# Chinese and Japanese have no spaces, so each of their characters stands for a word.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# ASCII's, then Latin-1's, typographic quotes and dashes, and that of Chinese and Japanese.
PUNCTUATION = r"!-/:-@\[-`{-~\xa1-\xbf\u2010-\u205e\u3001-\u3003\u3008-\u301f"
_WORD = re.compile(rf"[{UNSPACED}]|[^\s{PUNCTUATION}{UNSPACED}]{{1,{LONGEST_WORD}}}|[?!$%@#]")


@dataclass(frozen=True)
class NgramStem:
    width: int
    key = ""
    is_monolingual = False

    def windows(self, text: str) -> list[str]:
        """Cut a text into parts that are read to their ends."""
        return cut(text, LONGEST_TEXT - LONGEST_WORD)

    def __call__(self, texts: Sequence[str], *, repeatably: bool = False) -> Tensor:
        features = np.zeros((len(texts), self.width), np.float32)
        for row, text in zip(features, texts, strict=True):
            stop_if_abandoned()
            words = _WORD.findall(unicodedata.normalize("NFKC", text[:LONGEST_TEXT]).casefold())
            pairs = hashes(dict.fromkeys(map(" ".join, pairwise(words))))
            keys, values = [pairs], [np.full(len(pairs), PAIR_WEIGHT)]
            for word, count in Counter(words).items():
                word_keys, shares = _parts_of(word)
                keys.append(word_keys)
                values.append(shares * (1 + np.log(count)))
            row[:] = hashed(np.concatenate(keys), np.concatenate(values), self.width)
        return torch.from_numpy(features)


def hashes(names: Iterable[str]) -> Ids:
    return np.array([zlib.crc32(name.encode(errors="replace")) for name in names], np.int64)


def hashed(keys: Ids, values: Floats, width: int) -> Floats:
    """One sample's vector, whose values have a variance of about 1."""
    vector = np.bincount((keys >> 1) % width, np.where(keys & 1, values, -values), width)
    return vector * (width / (vector @ vector or 1)) ** 0.5


@lru_cache(maxsize=1 << 15)
def _parts_of(word: str) -> tuple[Ids, Floats]:
    """The word, then its runs of characters, which its other forms and misspellings share."""
    marked = f"<{word}>"
    parts = [f"\0{marked[at : at + n]}" for n in CHARACTERS for at in range(len(marked) - n + 1)]
    shares = [WORD_WEIGHT] + [PARTS_WEIGHT / len(parts) ** 0.5] * len(parts)
    return hashes([word, *parts]), np.array(shares)
