"""Handing a model's tensors to kernels, without a copy.

Kernels do not check their indexes, and a model may come from an imported file. So every shape that
a kernel relies on is checked here, once.
"""

from collections.abc import Iterable
from typing import Any

import numba
import numpy as np
import torch
from numba.core import types
from numba.extending import intrinsic
from numpy.typing import NDArray
from torch import Tensor

from sedem_stream.device import Floats, Ids
from sedem_stream.errors import InvalidInput
from sedem_stream.learner.fused.compiler import kernel

NO_FLOATS, NO_ROWS = np.zeros(0, np.float32), np.zeros((0, 0), np.float32)
NO_IDS = np.zeros(0, np.int64)
DAMAGED = "the model is damaged: its parts do not fit together"


def require(condition: object) -> None:
    if not condition:
        raise InvalidInput(DAMAGED)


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
def matrix_at(table: Ids, place: int, dtype: type) -> Floats:
    """From a table of `addresses`. A vector is a matrix of one row."""
    shape = table[place, 1], table[place, 2]
    return numba.carray(_as_pointer(table[place, 0]), shape, dtype)  # type: ignore[attr-defined,call-arg]


@intrinsic
def _as_pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), generate
