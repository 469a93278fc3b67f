"""Raw inputs as bytes: a line of JSON that says what they are, then their data."""

import json
from itertools import accumulate, pairwise
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Row = dict[str, float | str | None]
Samples = NDArray[Any] | list[bytes] | list[Row]
"""A batch that is not empty: an array, encoded photos or table rows."""

_CELL_BYTES = 64


def pack_samples(samples: Samples) -> bytes:
    header: dict[str, Any]
    if isinstance(samples, np.ndarray):
        header, data = {"dtype": samples.dtype.str, "shape": samples.shape}, [samples.tobytes()]
    elif isinstance(samples[0], bytes):
        data = samples
        header = {"sizes": [len(photo) for photo in data]}
    else:
        header, data = {"rows": samples}, []
    return b"".join([json.dumps(header).encode(), b"\n", *data])


def unpack_samples(packed: bytes) -> Samples:
    start = packed.index(b"\n") + 1
    header = json.loads(packed[:start])
    if "dtype" in header:
        return np.frombuffer(packed, header["dtype"], offset=start).reshape(header["shape"])
    if "sizes" in header:
        bounds = pairwise(accumulate(header["sizes"], initial=start))
        return [packed[begin:end] for begin, end in bounds]
    return cast(list[Row], header["rows"])


def size_of(samples: Samples) -> int:
    """Roughly the bytes that a batch takes in memory."""
    if isinstance(samples, np.ndarray):
        return samples.nbytes
    return sum(
        len(sample) if isinstance(sample, bytes) else _row_size(sample) for sample in samples
    )


def _row_size(row: Row) -> int:
    return sum(_CELL_BYTES + (len(cell) if isinstance(cell, str) else 0) for cell in row.values())


def form(samples: Samples) -> object:
    """Batches of equal form can be joined."""
    if isinstance(samples, np.ndarray):
        return samples.dtype.str, samples.shape[1:]
    return type(samples[0])


def join_samples(batches: list[Samples]) -> Samples:
    if isinstance(batches[0], np.ndarray):
        return np.concatenate(cast(list[NDArray[Any]], batches))
    return cast(Samples, [sample for batch in batches for sample in batch])
