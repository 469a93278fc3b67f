"""Columns and categories are known by hashes of their names, so they need no dictionary."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Floats

# More keys than this at once are mostly ids that will not recur, and are not worth remembering.
FEW_KEYS = 1024
# Nor is a category with more characters.
SHORT = 64


def fingerprint(*names: str) -> float:
    """A 48-bit hash, which a float64 holds exactly."""
    digest = hashlib.blake2b(ascii(names).encode(), digest_size=6).digest()
    return float(int.from_bytes(digest))


def category_fingerprint(column: str, category: str) -> float:
    return (_remembered_fingerprint if len(category) <= SHORT else fingerprint)(column, category)


_remembered_fingerprint = lru_cache(maxsize=8192)(fingerprint)


def identities(columns: Sequence[str]) -> list[str]:
    """The names to hash. Letter case changes no model, unless it alone tells two columns apart."""
    firsts: dict[str, str] = {}
    return [
        name.casefold() if firsts.setdefault(name.casefold(), name) == name else f"{name}\0"
        for name in columns
    ]


def normal_draws(keys: Sequence[float], seed: int, count: int) -> Tensor:
    """`[keys, count]` standard normal values that a key fixes for good, as no generator does."""
    if len(keys) > FEW_KEYS:
        return _draws(list(map(int, keys)), seed, count)
    return torch.from_numpy(np.array([_remembered_draws(key, seed, count) for key in keys]))


@lru_cache(maxsize=8192)
def _remembered_draws(key: float, seed: int, count: int) -> Floats:
    return _draws([int(key)], seed, count)[0].numpy()


def _draws(keys: list[int], seed: int, count: int) -> Tensor:
    streams = (hashlib.shake_128(f"{seed}:{key}".encode()).digest(4 * count) for key in keys)
    uniform = (np.frombuffer(b"".join(streams), "<u4").reshape(-1, count) + 0.5) / 2**32
    normal: Tensor = torch.special.ndtri(torch.from_numpy(uniform))
    return normal.float()
