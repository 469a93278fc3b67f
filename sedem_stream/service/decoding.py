"""From requests to the runtime's values. The learner judges their content; this, their form."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedem_client.encoding import DTYPES
from sedem_client.v1 import sedem_pb2 as pb
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.learner.reports import Label
from sedem_stream.runtime.predictor import Query
from sedem_stream.runtime.writes import Feedback, Origin
from sedem_stream.store.changes import Learn
from sedem_stream.store.samples import Row, Samples

MAX_ID_LENGTH = 256
# Rows times top_k: it bounds the size of a reply.
MAX_CANDIDATES = 1 << 20
# Each cell becomes a Python object, many times larger than it is in a message.
MAX_CELLS = 1 << 22


def batch(request: pb.LearnRequest, max_rows: int) -> Learn:
    inputs = samples(request.samples, max_rows)
    if len(request.labels) != len(inputs):
        raise InvalidInput(f"the batch has {len(inputs)} rows but {len(request.labels)} labels")
    return Learn(inputs, labels(request.labels))


def query(request: pb.PredictRequest, max_rows: int) -> tuple[Query, list[str]]:
    inputs, top_k = samples(request.samples, max_rows), request.top_k or 1
    if len(inputs) * top_k > MAX_CANDIDATES:
        raise LimitExceeded(
            f"rows times top_k is {len(inputs) * top_k}; the limit is {MAX_CANDIDATES}"
        )
    has_rate = request.HasField("false_alarm_rate")
    rate = request.false_alarm_rate if has_rate else Query.false_alarm_rate
    if not 0 < rate < 1:
        raise InvalidInput(f"false_alarm_rate must lie between 0 and 1, not {rate}")
    if request.ids and len(request.ids) != len(inputs):
        raise InvalidInput(f"the batch has {len(inputs)} rows but {len(request.ids)} ids")
    return Query(inputs, top_k, rate), _ids(request.ids)


def feedback(request: pb.FeedbackRequest, max_rows: int) -> Feedback:
    _require_rows(len(request.ids), max_rows)
    if len(request.labels) != len(request.ids):
        raise InvalidInput(f"there are {len(request.ids)} ids but {len(request.labels)} labels")
    return Feedback(_ids(request.ids), labels(request.labels))


def origin(request: Any) -> Origin | None:
    if not request.HasField("origin"):
        return None
    producer, sequence = request.origin.producer, request.origin.sequence
    if not 1 <= len(producer) <= MAX_ID_LENGTH or sequence < 1:
        raise InvalidInput(
            f"an origin needs a producer of 1 to {MAX_ID_LENGTH} characters and a sequence from 1"
        )
    return Origin(producer, sequence)


def label(message: pb.Label, subject: str = "the label") -> Label:
    if not (kind := message.WhichOneof("kind")):
        raise InvalidInput(f"{subject} has neither a number nor a text")
    return message.text if kind == "text" else message.number


def labels(messages: Sequence[pb.Label]) -> list[Label]:
    return [label(message, f"the label of row {row}") for row, message in enumerate(messages)]


def samples(message: pb.Samples, max_rows: int) -> Samples:
    match message.WhichOneof("kind"):
        case "tensor":
            return _tensor(message.tensor, max_rows)
        case "photos":
            _require_rows(len(message.photos.files), max_rows)
            return list(message.photos.files)
        case "table":
            return _table(message.table, max_rows)
    raise InvalidInput("the batch is empty: it has no tensor, photos or table")


def objects_in(message: pb.Samples) -> int:
    """About how many Python objects decoding will make, found without making any."""
    match message.WhichOneof("kind"):
        case "tensor":
            return message.tensor.shape[0] if message.tensor.shape else 0
        case "table":
            return len(message.table.rows) * len(message.table.columns)
    return len(message.photos.files)


def _tensor(message: pb.Tensor, max_rows: int) -> NDArray[Any]:
    if message.data_type not in DTYPES:
        raise InvalidInput(f"the tensor's data_type is {message.data_type}, which names no dtype")
    if not 2 <= len(message.shape) <= 4 or 0 in message.shape:
        problem = "is empty" if 0 in message.shape else "has the wrong number of axes"
        raise InvalidInput(
            f"the batch {problem}: its shape is {message.shape[:8]}; send [N, D] vectors, or "
            "[N, H, W], [N, H, W, C] or [N, C, H, W] images"
        )
    dtype, shape = DTYPES[message.data_type], list(message.shape)
    _require_rows(shape[0], max_rows)
    data, expected = message.data, math.prod(shape) * dtype.itemsize
    if len(data) != expected:
        raise InvalidInput(f"{dtype} of shape {shape} takes {expected} bytes, not {len(data)}")
    return np.frombuffer(data, dtype).reshape(shape)


def _table(message: pb.Table, max_rows: int) -> list[Row]:
    _require_rows(len(message.rows), max_rows)
    if (cells := len(message.rows) * len(message.columns)) > MAX_CELLS:
        raise LimitExceeded(f"the table has {cells} cells; the limit is {MAX_CELLS} a request")
    if not (columns := list(message.columns)):
        raise InvalidInput("the batch is empty: its rows have no columns")
    _require_distinct(columns, "column")
    rows = []
    for index, row in enumerate(message.rows):
        if len(row.cells) != len(columns):
            raise InvalidInput(f"row {index} has {len(row.cells)} cells for {len(columns)} columns")
        rows.append(dict(zip(columns, map(_cell, row.cells), strict=True)))
    return rows


def _cell(message: pb.Cell) -> float | str | None:
    kind = message.WhichOneof("kind")
    return message.number if kind == "number" else message.category if kind else None


def _ids(messages: Sequence[str]) -> list[str]:
    ids = list(messages)
    for row, id_ in enumerate(ids):
        if not 1 <= len(id_) <= MAX_ID_LENGTH:
            raise InvalidInput(f"the id of row {row} must have 1 to {MAX_ID_LENGTH} characters")
    _require_distinct(ids, "id")
    return ids


def _require_distinct(names: list[str], what: str) -> None:
    if len(set(names)) < len(names):
        ((name, count),) = Counter(names).most_common(1)
        raise InvalidInput(f"{what} {name[:80]!r} is given {count} times")


def _require_rows(rows: int, max_rows: int) -> None:
    if not rows:
        raise InvalidInput("the batch is empty")
    if rows > max_rows:
        raise LimitExceeded(f"the batch has {rows} rows; the limit is {max_rows}")
