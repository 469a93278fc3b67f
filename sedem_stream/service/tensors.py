"""The Open Inference Protocol's tensors, to and from arrays."""

import math
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray
from open_inference.grpc.protocol import ModelInferRequest

from sedem_stream.errors import InvalidInput

Input = ModelInferRequest.InferInputTensor

# Each datatype has a dtype, and a field that carries it when it does not travel raw.
_DATATYPES = {
    "BOOL": ("?", "bool_contents"),
    "UINT8": ("u1", "uint_contents"),
    "UINT16": ("<u2", "uint_contents"),
    "UINT32": ("<u4", "uint_contents"),
    "UINT64": ("<u8", "uint64_contents"),
    "INT8": ("i1", "int_contents"),
    "INT16": ("<i2", "int_contents"),
    "INT32": ("<i4", "int_contents"),
    "INT64": ("<i8", "int64_contents"),
    "FP16": ("<f2", None),
    "FP32": ("<f4", "fp32_contents"),
    "FP64": ("<f8", "fp64_contents"),
    "BYTES": ("O", "bytes_contents"),
}
_LENGTH = struct.Struct("<I")
# Values are converted this many at a time, since NumPy holds the interpreter lock meanwhile.
_BLOCK_VALUES = 1 << 16


def decode(tensor: Input, raw: bytes | None) -> NDArray[Any]:
    """Decode an input. `raw` is its entry in `raw_input_contents`, if the request uses those."""
    subject = f"input {tensor.name[:80]!r}"
    count = math.prod(tensor.shape)
    if tensor.datatype not in _DATATYPES:
        raise InvalidInput(f"{subject} must have one of the datatypes {', '.join(_DATATYPES)}")
    dtype, field = _DATATYPES[tensor.datatype]
    try:
        if raw is None:
            contents = getattr(tensor.contents, field) if field else ()
            values = _from_contents(contents, count, dtype)
        elif tensor.datatype == "BYTES":
            values = np.array(_strings(raw, count), object)
        else:
            values = np.frombuffer(raw, dtype)
        return values.reshape(tensor.shape)
    except (ValueError, OverflowError, struct.error):
        raise InvalidInput(
            f"{subject} does not hold the {count} {tensor.datatype} values "
            f"of its shape, {list(tensor.shape)}"
        ) from None


def encode(values: Any, datatype: str) -> bytes:
    """Encode an entry of `raw_output_contents`, which is all that Triton's client reads."""
    if datatype == "BYTES":
        texts = [str(value).encode() for value in values]
        return b"".join(_LENGTH.pack(len(text)) + text for text in texts)
    return np.asarray(values, _DATATYPES[datatype][0]).tobytes()


def _from_contents(contents: Any, count: int, dtype: str) -> NDArray[Any]:
    if len(contents) != count:
        raise ValueError
    starts = range(0, count, _BLOCK_VALUES)
    return np.concatenate([np.fromiter(contents[at : at + _BLOCK_VALUES], dtype) for at in starts])


def _strings(raw: bytes, count: int) -> list[bytes]:
    """Split strings that each follow their length."""
    strings = []
    end = 0
    for _ in range(count):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(raw, end)[0]
        strings.append(raw[start:end])
    if end != len(raw):
        raise ValueError
    return strings
