"""An estimate of the memory that a model takes, on the host and on its device together."""

import gc
import sys
from collections.abc import Iterable
from types import FunctionType, ModuleType

import numpy as np
import torch

# Objects of these types lead to what the whole process shares.
_SHARED = (type, ModuleType, FunctionType)
# A longer collection of plain values, such as ids, is estimated from its first item.
_SAMPLED_LENGTH = 64
_PLAIN = (str, bytes, int, float)


def footprint(roots: Iterable[object]) -> int:
    """Add up the bytes that can be reached from `roots`. Another thread may be changing them.

    Memory that several tensors share counts once. Pretrained stems are held by name, and so do not
    count at all.
    """
    total = 0
    pending = list(roots)
    # This keeps each object alive, so that no other can take its id.
    seen: dict[int, object] = {}
    storages: dict[int, int] = {}
    while pending:
        item = pending.pop()
        if id(item) in seen or isinstance(item, _SHARED):
            continue
        seen[id(item)] = item
        # For an array, this includes the data that it owns.
        total += sys.getsizeof(item)
        if isinstance(item, torch.Tensor):
            storages |= _storages(item)
        elif isinstance(item, np.ndarray):
            pending.append(item.base)
            if item.dtype == object and item.size:
                total += item.size * sys.getsizeof(item.flat[0])
        else:
            parts = gc.get_referents(item)
            is_long = len(parts) > _SAMPLED_LENGTH and isinstance(item, list | tuple | set)
            if is_long and isinstance(parts[0], _PLAIN):
                total += len(parts) * sys.getsizeof(parts[0])
            else:
                pending += parts
    return total + sum(storages.values())


def _storages(tensor: torch.Tensor) -> dict[int, int]:
    """Return the size of the memory behind a tensor, by its address."""
    if tensor.layout is not torch.strided:
        return {}
    storage = tensor.untyped_storage()
    return {storage.data_ptr(): storage.nbytes()}
