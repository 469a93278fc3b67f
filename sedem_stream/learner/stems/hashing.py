"""Columns and categories are known by hashes of their names, so they need no dictionary."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor


def fingerprint(*names: str) -> float:
    """A 48-bit hash, which a float64 holds exactly."""
    digest = hashlib.blake2b(ascii(names).encode(), digest_size=6).digest()
    return float(int.from_bytes(digest))


def identities(columns: Sequence[str]) -> list[str]:
    """The names to hash. Letter case changes no model, unless it alone tells two columns apart."""
    firsts: dict[str, str] = {}
    return [
        name.casefold() if firsts.setdefault(name.casefold(), name) == name else f"{name}\0"
        for name in columns
    ]


@lru_cache(maxsize=8192)
def normal_draws(key: int, seed: int, count: int) -> Tensor:
    """Standard normal values that `key` fixes for good, as no library's generator promises to."""
    stream = hashlib.shake_128(f"{seed}:{key}".encode()).digest(4 * count)
    uniform = (np.frombuffer(stream, "<u4") + 0.5) / 2**32
    normal: Tensor = torch.special.ndtri(torch.from_numpy(uniform))
    return normal.float()
