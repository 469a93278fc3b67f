"""Compiling kernels once for all processes, and handing them a model's tensors without a copy."""

import hashlib
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import types
from numba.extending import intrinsic
from numpy.typing import NDArray
from torch import Tensor

from sedem_stream.learner.device import Floats, Ids

Function = TypeVar("Function", bound=Callable[..., Any])
Source = TypeVar("Source")
Derived = TypeVar("Derived")

# Sums may be reordered, and so vectorised. Infinities keep their meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
# Of every kernel so far, and so of all that the next one can call.
_declared = hashlib.sha256()


def _digest_with(function: Callable[..., Any]) -> str:
    """Numba watches only a kernel's own file, and not those of its callees or its constants."""
    names = function.__globals__
    constants = [each for each in names.values() if isinstance(each, int | float | np.ndarray)]
    _declared.update(Path(names["__file__"]).read_bytes() + repr(constants).encode())
    return _declared.hexdigest()[:16]


def kernel(function: Function) -> Function:
    """For a function that only other kernels call."""
    _digest_with(function)
    options = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**options)(function))


def entry_point(function: Function) -> Function:
    """For a kernel that Python calls. It lets other threads run, and is kept on disk."""
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    config = cast(Any, numba.config)
    usual = config.CACHE_DIR
    # If this cannot be written, Numba takes a folder of the user's.
    root = Path(usual or Path(__file__).with_name("__pycache__"))
    config.CACHE_DIR = str(root / _digest_with(function))
    with suppress(RuntimeError):  # No folder can be written, so each process compiles.
        compiled.enable_caching()
    config.CACHE_DIR = usual
    return cast(Function, compiled)


def floats(values: Tensor | NDArray[Any], dtype: type = np.float32) -> Floats:
    """In the one form for which kernels are compiled. A model's tensors have it already."""
    array = values.numpy() if isinstance(values, Tensor) else values
    return np.ascontiguousarray(array, dtype)


def addresses(matrices: Iterable[Tensor]) -> Ids:
    """Where each one lies, and its shape. The caller must keep them alive while it is used.

    Stacking them would copy most of a model at every step.
    """
    table = []
    for each in matrices:
        assert each.is_cpu and each.is_contiguous() and each.element_size() == 4
        table.append((each.data_ptr(), *(1, *each.shape)[-2:]))
    return np.array(table, np.int64).reshape(-1, 3)


@kernel
def matrix_at(table: Ids, place: int) -> Floats:
    """From a table of `addresses`. A vector is a matrix of one row."""
    shape = table[place, 1], table[place, 2]
    return numba.carray(_as_pointer(table[place, 0]), shape, np.float32)


def once_for_each(derive: Callable[[Source], Derived]) -> Callable[[Source], Derived]:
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
