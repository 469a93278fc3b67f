"""Hashes of column names and categories, which spare a model any dictionary of them.

Stored models depend on every value that is computed here.
"""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Floats

# More keys than this in one call are mostly ids that will not recur, so they are not cached.
MAX_CACHED_KEYS_PER_CALL = 1024
# A longer category seldom recurs either.
MAX_CACHED_CHARACTERS = 64


def fingerprint(*names: str) -> float:
    """Return a 48-bit hash, which a float64 holds exactly."""
    digest = hashlib.blake2b(ascii(names).encode(), digest_size=6).digest()
    return float(int.from_bytes(digest))


_cached_fingerprint = lru_cache(maxsize=8192)(fingerprint)


def category_fingerprint(column: str, category: str) -> float:
    if len(category) > MAX_CACHED_CHARACTERS:
        return fingerprint(column, category)
    return _cached_fingerprint(column, category)


def canonical_names(columns: Sequence[str]) -> list[str]:
    """Return the names to hash. Letter case is ignored, unless it alone tells two columns apart."""
    first_spellings: dict[str, str] = {}
    names = []
    for column in columns:
        folded = column.casefold()
        is_first = first_spellings.setdefault(folded, column) == column
        names.append(folded if is_first else f"{column}\0")
    return names


def normal_draws(keys: Sequence[float], seed: int, count: int) -> Tensor:
    """Return `[keys, count]` standard normal values.

    They come from a hash of each key, since a library's generator may change between versions.
    """
    if len(keys) > MAX_CACHED_KEYS_PER_CALL:
        return _draw(keys, seed, count)
    return torch.from_numpy(np.array([_cached_draws(key, seed, count) for key in keys]))


@lru_cache(maxsize=8192)
def _cached_draws(key: float, seed: int, count: int) -> Floats:
    return _draw([key], seed, count)[0].numpy()


def _draw(keys: Sequence[float], seed: int, count: int) -> Tensor:
    digests = [hashlib.shake_128(f"{seed}:{int(key)}".encode()).digest(4 * count) for key in keys]
    integers = np.frombuffer(b"".join(digests), "<u4").reshape(-1, count)
    uniform = (integers + 0.5) / 2**32
    normal: Tensor = torch.special.ndtri(torch.from_numpy(uniform))
    return normal.float()
