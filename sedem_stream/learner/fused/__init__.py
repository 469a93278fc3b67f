"""The way from a few samples to their answers, as loops that Numba compiles for this CPU.

On one sample, the plain path spends most of its time in some 300 calls to torch and NumPy. This one
makes two or three. Each module repeats the arithmetic of the plain one that its docstring names,
and `tests/learner/test_fused.py` holds the two to the same answers. Start at `model.py`.
"""

# Whichever is asked for, they are declared in one order, on which the cache of compiled code rests.
from sedem_stream.learner.fused import ensemble, stems

__all__ = ["ensemble", "stems"]
