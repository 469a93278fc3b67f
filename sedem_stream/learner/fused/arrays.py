"""Handing a model's tensors to kernels, without a copy.

Kernels do not check their indexes, and a model may come from an imported file. So every shape that
a kernel relies on is checked here, once.
"""

import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numba
import numpy as np
import torch
from numba.core import types
from numba.extending import intrinsic
from numpy.typing import NDArray
from torch import Tensor

from sedem_stream.errors import InvalidInput
from sedem_stream.learner.device import Floats, Ids
from sedem_stream.learner.fused.compiler import kernel

Source = TypeVar("Source")
Derived = TypeVar("Derived")

NO_FLOATS, NO_ROWS = np.zeros(0, np.float32), np.zeros((0, 0), np.float32)
NO_IDS = np.zeros(0, np.int64)


def require(condition: object) -> None:
    if not condition:
        raise InvalidInput("the model is damaged: its parts do not fit together")


def shaped(values: Tensor | NDArray[Any], *shape: int, dtype: type = np.float32) -> NDArray[Any]:
    """In the one form for which kernels are compiled. A model's tensors have it already."""
    array = values.numpy() if isinstance(values, Tensor) else values
    require(array.shape == shape)
    return np.ascontiguousarray(array, dtype)


def addresses(tensors: Iterable[tuple[Tensor, tuple[int, ...]]]) -> Ids:
    """Of tensors, each with the shape that it must have. The caller must keep them alive.

    Stacking them would copy most of a model at every step.
    """
    table = []
    for each, shape in tensors:
        require(each.shape == shape and each.dtype == torch.float32 and each.is_contiguous())
        table.append((each.data_ptr(), *(1, *shape)[-2:]))
    return np.array(table, np.int64).reshape(-1, 3)


@kernel
def matrix_at(table: Ids, place: int) -> Floats:
    """From a table of `addresses`. A vector is a matrix of one row."""
    shape = table[place, 1], table[place, 2]
    return numba.carray(_as_pointer(table[place, 0]), shape, np.float32)  # type: ignore[attr-defined,call-arg]


def cached_by_identity(derive: Callable[[Source], Derived]) -> Callable[[Source], Derived]:
    """Keep what is derived from a part of a model for as long as snapshots share that part."""
    kept: dict[int, Derived] = {}

    def derived(source: Source) -> Derived:
        if (key := id(source)) not in kept:
            kept.setdefault(key, derive(source))
            weakref.finalize(source, kept.pop, key, None)
        return kept[key]

    return derived


@intrinsic
def _as_pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), generate
