"""A text as a sparse vector of all its words, pairs of words and character n-grams.

An encoder knows what words mean, but not the names, codes and turns of phrase that often decide a
label. There is no vocabulary and no IDF, so a text's vector never changes.
"""

import re
from collections.abc import Collection
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sedem_stream.device import Floats, Ints
from sedem_stream.features.stems.ngrams import WORD_PATTERN, fold_text, string_hashes
from sedem_stream.reading.texts import passages

# Stored samples depend on the values below. The first two were chosen by leave-one-out accuracy
# on the training rows of eight sets of texts, in four languages.
MAX_NGRAM_CHARACTERS = 4
# Character n-grams come from a text's start alone. Longer texts all have much the same ones.
PREFIX_CHARACTERS = 512
# An n-gram is packed into 32 bits. From the top, they hold the index of its text among a sample's
# fields, its hash, and its weight as a share of the text's greatest.
FIELD_BITS = 3
KEY_BITS = 21
WEIGHT_BITS = 8
PACKED = np.dtype("<u4")

# Punctuation counts, since it tells a question from a statement, and code from prose.
_TOKEN = re.compile(rf"{WORD_PATTERN}|\S")
# It is 2**64 over the golden ratio, which spreads keys well (Knuth's multiplicative hashing).
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_FIELD_SHIFT = KEY_BITS + WEIGHT_BITS
_FULL_WEIGHT = (1 << WEIGHT_BITS) - 1


def packed_ngrams(text: str, field: int = 0) -> bytes:
    """Hash, weigh and pack the n-grams of a readable text. Even an empty text has one."""
    keys: list[Ints] = []
    weights: list[Floats] = []
    for passage in passages(text):
        folded = fold_text(passage.text)
        # Words and character n-grams are normalised apart, so that they count equally.
        for group in (_word_keys(folded), _character_keys(folded[:PREFIX_CHARACTERS])):
            distinct, counts = np.unique(group, return_counts=True)
            damped = 1 + np.log(counts)
            keys.append(distinct)
            weights.append(damped * passage.weight / (np.linalg.norm(damped) or 1))
    distinct, key_indices = np.unique(np.concatenate(keys), return_inverse=True)
    summed = np.bincount(key_indices, np.concatenate(weights))
    levels = np.rint(summed / summed.max() * _FULL_WEIGHT).astype(np.int64)
    entries = (field << _FIELD_SHIFT) | (distinct << WEIGHT_BITS) | levels
    return entries.astype(PACKED).tobytes()


def unpacked(samples: Collection[bytes], field: int = 0) -> csr_array:
    """Return a row of unit length for each sample, or an empty row if it has no text in `field`."""
    entries = np.frombuffer(b"".join(samples), PACKED)
    sizes = [len(sample) // PACKED.itemsize for sample in samples]
    is_in_field = (entries >> _FIELD_SHIFT) == field
    rows = np.arange(len(samples)).repeat(sizes)[is_in_field]
    entries = entries[is_in_field]

    weights = (entries & _FULL_WEIGHT).astype(np.float32)
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    keys = (entries >> WEIGHT_BITS).astype(np.int32) % (1 << KEY_BITS)
    row_starts = rows.searchsorted(np.arange(len(samples) + 1)).astype(np.int32)
    return csr_array((weights, keys, row_starts), shape=(len(samples), 1 << KEY_BITS))


def _word_keys(text: str) -> Ints:
    words = _TOKEN.findall(text)
    pairs = map(" ".join, pairwise(words))
    return string_hashes([*words, *pairs]) >> (32 - KEY_BITS)


def _character_keys(text: str) -> Ints:
    """Hash the character n-grams within each word, counting a space on either side of it."""
    spaced = f" {' '.join(text.split())} "
    characters = np.frombuffer(spaced.encode("utf-32-le", "replace"), "<u4").astype(np.uint64)
    is_letter = characters != ord(" ")
    # Each round extends the hash of the n-gram at every position by the next character.
    hashes = _mix(characters)
    is_within_word = np.ones(len(hashes), bool)
    keys = []
    for length in range(2, MAX_NGRAM_CHARACTERS + 1):
        hashes = _mix(hashes[:-1] + characters[length - 1 :])
        is_within_word = is_within_word[:-1]
        if length > 2:
            is_within_word &= is_letter[length - 2 : -1]
        keys.append(hashes[is_within_word] >> (64 - KEY_BITS))
    return np.concatenate(keys).astype(np.int64)


def _mix(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return (values ^ (values >> 32)) * _MULTIPLIER
