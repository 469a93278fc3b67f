"""Compiling kernels, once for all processes."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, and so vectorised. Infinities keep their meaning.
_compile = partial(
    cast(Any, numba.njit),
    fastmath={"reassoc", "contract", "nsz"},
    error_model="numpy",
    no_cfunc_wrapper=True,
)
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
    return cast(Function, _compile(function, no_cpython_wrapper=True))


def entry_point(function: Function) -> Function:
    """For a kernel that Python calls. It lets other threads run, and is kept on disk."""
    compiled = _compile(function, nogil=True)
    config = cast(Any, numba.config)
    usual = config.CACHE_DIR
    # If this cannot be written, Numba takes a folder of the user's.
    root = Path(usual or Path(__file__).with_name("__pycache__"))
    config.CACHE_DIR = str(root / _digest_with(function))
    with suppress(RuntimeError):  # No folder can be written, so each process compiles.
        compiled.enable_caching()
    config.CACHE_DIR = usual
    return cast(Function, compiled)
