"""Requests at each documented limit, and a few far past them, as the bytes that a caller sends."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from open_inference.grpc import protocol as oip
from PIL import Image

from sedem_client.encoding import encode_labels, encode_samples
from sedem_client.v1 import sedem_pb2 as pb
from sedem_stream.learner import Settings
from sedem_stream.runtime.limits import (
    MAX_CANDIDATE_BYTES,
    MAX_CANDIDATES,
    MAX_CATEGORIES,
    MAX_CELLS,
    MAX_ID_LENGTH,
    MIB,
    Limits,
)

ROWS = Limits.max_batch_rows
WIDTH = Settings.max_vector_width
LABELS = Settings.max_labels
# This leaves room in a message for the labels.
BYTES = (Limits.max_message_mib - 1) * MIB
SIDE = int(Settings.max_image_pixels**0.5)
SERVICE = "/sedem.v1.SedemService/"
LEARN = SERVICE + "Learn"
PREDICT = SERVICE + "Predict"
FEEDBACK = SERVICE + "Feedback"
INFER = "/inference.GRPCInferenceService/ModelInfer"

Call = tuple[str, bytes]
"""A method's path, and a request that names no model yet."""


@dataclass(frozen=True)
class Extreme:
    call: Call
    before: list[Call] = field(default_factory=list)
    """The calls that prepare the model."""
    copies: int = 1
    """How many times the call is sent at once."""
    expected: str = "OK"
    """The name of the status code that it should get."""


def learn(x: Any, labels: list[Any] | None = None) -> Call:
    samples = x if isinstance(x, pb.Samples) else encode_samples(x)
    labels = labels or [row % 2 for row in range(len(samples.table.rows) or len(x))]
    return LEARN, pb.LearnRequest(samples=samples, labels=encode_labels(labels)).SerializeToString()


def predict(x: Any, **options: Any) -> Call:
    samples = x if isinstance(x, pb.Samples) else encode_samples(x)
    return PREDICT, pb.PredictRequest(samples=samples, **options).SerializeToString()


def noise(*shape: int, dtype: Any = np.uint8) -> Any:
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8).astype(dtype)


def png(side: int) -> bytes:
    file = io.BytesIO()
    Image.new("RGBA", (side, side)).save(file, "PNG")
    return file.getvalue()


def texts(count: int, length: int) -> list[str]:
    """Return distinct texts, padded with a character that takes four bytes."""
    return [str(number).ljust(length, "\N{MATHEMATICAL BOLD CAPITAL A}") for number in range(count)]


def table(columns: list[str], rows: int, is_empty: bool = False) -> pb.Samples:
    numbers = noise(2, len(columns)).tolist()
    two = [pb.Row(cells=[pb.Cell(number=None if is_empty else n) for n in row]) for row in numbers]
    return pb.Samples(table=pb.Table(columns=columns, rows=two * (rows // 2)))


def new_categories(columns: list[str], rows: int, distinct: int = MAX_CATEGORIES) -> pb.Samples:
    samples = pb.Samples(table=pb.Table(columns=columns))
    for row in range(rows):
        cells = samples.table.rows.add().cells
        for column in range(len(columns)):
            cells.add(category=f"{(row * len(columns) + column) % distinct:09}")
    return samples


def nested(content: bytes, *numbers: int) -> bytes:
    """Wrap `content` in the protobuf fields of these numbers, the outermost first."""
    for number in reversed(numbers):
        # After its tag, a message of one integer is that integer as a varint.
        length = pb.Label(number=len(content)).SerializeToString()[1:]
        content = bytes([number << 3 | 2]) + length + content
    return content


def asking(x: Any, first: Any, **options: Any) -> Extreme:
    """Predict `x` with a model that has learned `first`."""
    return Extreme(predict(x, **options), [learn(first)])


def ranking(rows: int, top_k: int, length: int, expected: str = "OK") -> Extreme:
    """Ask for the `top_k` of the most labels that a model takes, each of this `length`."""
    first = learn(noise(LABELS, 128), texts(LABELS, length))
    return Extreme(predict(noise(rows, 128), top_k=top_k), [first], expected=expected)


def feedback() -> Extreme:
    ids = [str(number).ljust(MAX_ID_LENGTH, "x") for number in range(ROWS)]
    request = pb.FeedbackRequest(ids=ids, labels=encode_labels([0, 1] * (ROWS // 2)))
    before = [learn(noise(2, 128)), predict(noise(ROWS, 128), ids=ids)]
    return Extreme((FEEDBACK, request.SerializeToString()), before)


def typed_tensor(rows: int) -> Extreme:
    request = oip.ModelInferRequest()
    tensor = request.inputs.add(name="input", datatype="UINT8", shape=[rows, WIDTH])
    tensor.contents.MergeFromString(nested(bytes(rows * WIDTH), 4))
    return Extreme((INFER, request.SerializeToString()), [learn(noise(2, WIDTH))])


def too_large(method: str, request: bytes) -> Extreme:
    return Extreme((method, request), expected="RESOURCE_EXHAUSTED")


# These columns reach the limit on cells with the most rows, and with the most columns.
NARROW = texts(MAX_CELLS // ROWS, 2)
WIDE = texts(WIDTH, Settings.max_label_length)
WIDE_ROWS = MAX_CELLS // WIDTH

EXTREMES: dict[str, Callable[[], Extreme]] = {
    "learn-vectors": lambda: Extreme(learn(noise(BYTES // 1024, 256, dtype="f"))),
    "predict-vectors": lambda: asking(noise(BYTES // 1024, 256, dtype="f"), noise(2, 256)),
    "learn-widest": lambda: Extreme(learn(noise(BYTES // WIDTH, WIDTH))),
    "predict-widest": lambda: asking(noise(BYTES // WIDTH, WIDTH), noise(2, WIDTH)),
    "learn-images": lambda: Extreme(learn(noise(BYTES // 3072, 32, 32, 3))),
    "learn-largest-image": lambda: Extreme(learn(noise(1, SIDE, SIDE))),
    "learn-largest-photos": lambda: Extreme(learn([png(SIDE)] * 2)),
    "predict-largest-photos": lambda: asking([png(SIDE)] * 2, [png(8)] * 2),
    "learn-most-photos": lambda: Extreme(learn([png(8)] * ROWS)),
    "learn-cells": lambda: Extreme(learn(table(NARROW, ROWS))),
    "predict-cells": lambda: asking(table(NARROW, ROWS, is_empty=True), table(NARROW, 2)),
    "learn-categories": lambda: Extreme(learn(new_categories(NARROW, ROWS))),
    "predict-categories": lambda: asking(new_categories(NARROW, ROWS), table(NARROW, 2)),
    "learn-columns": lambda: Extreme(learn(table(WIDE, WIDE_ROWS))),
    "keep-columns": lambda: asking(table(WIDE, WIDE_ROWS), table(WIDE, 2), ids=texts(WIDE_ROWS, 1)),
    "learn-sparse": lambda: Extreme(
        learn(table(WIDE[:1], Settings.max_batch_values // (2 * WIDTH))), [learn(table(WIDE, 2))]
    ),
    "predict-sparse": lambda: asking(
        table(WIDE[:1], Settings.max_batch_values // (2 * WIDTH)), table(WIDE, 2)
    ),
    "learn-labels": lambda: Extreme(
        learn(noise(2 * LABELS, 128), 2 * texts(LABELS, Settings.max_label_length))
    ),
    "top-k-rows": lambda: ranking(ROWS, MAX_CANDIDATES // ROWS, 1),
    "top-k-labels": lambda: ranking(
        MAX_CANDIDATES // LABELS, LABELS, MAX_CANDIDATE_BYTES // MAX_CANDIDATES // 4
    ),
    "feedback": feedback,
    "typed-tensor": lambda: typed_tensor(4096),
    "burst-of-predictions": lambda: Extreme(predict(noise(1, 128)), [learn(noise(2, 128))], 4000),
    "burst-of-writes": lambda: Extreme(learn(noise(1, 128)), [learn(noise(2, 128))], 2500),
    "past-reply": lambda: ranking(
        MAX_CANDIDATES // LABELS, LABELS, Settings.max_label_length, "RESOURCE_EXHAUSTED"
    ),
    "past-cells": lambda: too_large(LEARN, nested(b"\x0a\x00" * (BYTES // 2), 2, 3, 2)),
    "past-categories": lambda: too_large(*learn(new_categories(NARROW, ROWS, MAX_CELLS))),
    "past-rows": lambda: too_large(
        PREDICT, nested(nested(b"\x0a\x00" * WIDTH, 2) * (BYTES // (2 * WIDTH + 3)), 2, 3)
    ),
    "past-labels": lambda: too_large(LEARN, b"\x1a\x00" * (BYTES // 2)),
    "past-axes": lambda: too_large(LEARN, nested(bytes(BYTES), 2, 1, 2)),
    "past-size": lambda: too_large(LEARN, nested(bytes(2 * BYTES), 2, 1, 3)),
}
