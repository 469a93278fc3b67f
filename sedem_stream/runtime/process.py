"""Process-wide settings that a daemon needs, and that a library must not touch."""

import ctypes
import os
import platform
import sys

import torch

from sedem_stream.runtime.limits import MIB

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
# These are mallopt's parameters, from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def tune_process(threads: int | None) -> int:
    """Set up torch, the interpreter and malloc. Return the threads of each tensor operation."""
    if threads is None and "OMP_NUM_THREADS" not in os.environ:
        # Learning and predicting run at once, and torch's threads spin when they outnumber cores.
        threads = max(1, torch.get_num_threads() // 2)
    if threads:
        torch.set_num_threads(threads)
    # TF32 keeps 10 bits of a convolution's inputs, so features would depend on the kind of GPU.
    torch.backends.cudnn.allow_tf32 = False
    # A prediction gives up the interpreter lock at each operation, and by default would wait 5 ms
    # for the writer to hand it back.
    sys.setswitchinterval(0.0005)
    if _GLIBC:
        # Otherwise each large tensor is mapped afresh, and pays a fault for every page.
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 * MIB)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 64 * MIB)
        # Otherwise every thread keeps a heap of its own at its high-water mark.
        _GLIBC.mallopt(_M_ARENA_MAX, 1)
    return torch.get_num_threads()


def release_free_memory() -> None:
    """Give the heap's free pages back to the system."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
