"""Turning gRPC requests into the core's values. A size is judged before anything is converted."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from sedem_client.batch import Array, Batch, Photos, Table, Texts, require_shape
from sedem_client.decoding import cell
from sedem_client.encoding import DTYPES
from sedem_client.marks import Marks
from sedem_client.results import Label, Span
from sedem_client.targets import Target, label_set
from sedem_client.v1 import sedem_pb2 as pb
from sedem_stream.errors import InvalidInput
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.requests import (
    Delete,
    Filter,
    Listing,
    Origin,
    PredictOptions,
    Query,
    described,
    read_table,
    require_distinct,
)
from sedem_stream.store.changes import Learn

T = TypeVar("T")


def learn(request: pb.LearnRequest, limits: Limits) -> Learn:
    batch = samples(request.samples, limits)
    if len(request.labels) != len(batch):
        raise InvalidInput(f"the batch has {len(batch)} rows but {len(request.labels)} labels")
    batch = replace(batch, reading=tuple(request.samples.reading))
    return Learn(batch, labels(request.labels, limits), _ids(request, limits))


def descriptions(request: pb.DescribeLabelsRequest, limits: Limits) -> Learn:
    limits.require_rows(len(request.descriptions) or 1)
    return described([(label(each.label), each.description) for each in request.descriptions])


def query(request: pb.PredictRequest, limits: Limits) -> Query:
    has_rate = request.HasField("false_alarm_rate")
    options = PredictOptions(
        top_k=request.top_k or 1,
        false_alarm_rate=request.false_alarm_rate if has_rate else PredictOptions.false_alarm_rate,
        prior=request.prior,
        similar=request.similar,
        reasons=request.reasons,
        target_accuracy=request.target_accuracy if request.HasField("target_accuracy") else None,
    )
    return Query(samples(request.samples, limits), options, _ids(request, limits))


def labels_for_ids(request: Any, limits: Limits) -> tuple[list[str], list[Target], list[int]]:
    """Return the ids, the labels and the numbers of a Feedback or a Relabel."""
    limits.require_rows(len(request.labels) or 1)
    return _ids(request, limits), labels(request.labels, limits), _numbers(request, limits)


def delete(request: pb.DeleteRequest, limits: Limits) -> Delete:
    return Delete(_ids(request, limits), _numbers(request, limits), request.waiting, request.by_key)


def listing(request: Any) -> Listing:
    return Listing(request.limit or Listing.limit, request.inputs)


def sample_filter(request: pb.ListSamplesRequest, limits: Limits) -> Filter:
    return Filter(
        label=label(request.label) if request.HasField("label") else None,
        ids=_ids(request, limits),
        before=request.before if request.HasField("before") else None,
        source=request.source if request.HasField("source") else None,
        numbers=_numbers(request, limits),
        contains=request.contains,
    )


def as_of(request: Any) -> int | None:
    is_given = hasattr(request, "as_of") and request.HasField("as_of")
    return request.as_of if is_given else None


def origin(request: Any) -> Origin | None:
    if not request.HasField("origin"):
        return None
    sent = request.origin
    spans = tuple(Span(each.source, each.start, each.end) for each in sent.spans)
    marks = Marks(sent.marks.file, sent.marks.after, sent.marks.digests, sent.marks.erased)
    return Origin(
        sent.producer,
        sent.sequence,
        spans,
        keys=tuple(sent.keys),
        marks=marks if sent.HasField("marks") else None,
    )


def label(message: pb.Label, subject: str = "the label") -> Label:
    kind = message.WhichOneof("kind")
    if not kind:
        raise InvalidInput(f"{subject} has neither a number nor a text")
    if kind == "set":
        raise InvalidInput(f"{subject} is a set; give one label")
    return message.text if kind == "text" else message.number


def labels(messages: Sequence[pb.Label], limits: Limits) -> list[Target]:
    limits.require_labels(sum(len(message.set.labels) for message in messages))
    return [_target(message, f"the label of row {row}") for row, message in enumerate(messages)]


def _target(message: pb.Label, subject: str) -> Target:
    if not message.HasField("set"):
        return label(message, subject)
    return label_set(label(each, subject) for each in message.set.labels)


def samples(message: pb.Samples, limits: Limits) -> Batch:
    match message.WhichOneof("kind"):
        case "tensor":
            return Batch.of(_array(message.tensor, limits))
        case "photos":
            limits.require_rows(len(message.photos.files))
            return Batch.of(Photos(list(message.photos.files)))
        case "texts":
            limits.require_rows(len(message.texts.texts))
            return Batch.of(Texts(list(message.texts.texts)))
        case "table":
            return Batch.of(_table(message.table, limits))
    raise InvalidInput("the batch is empty: it has no tensor, photos, texts or table")


def objects_in(message: pb.Samples) -> int:
    """Estimate how many Python objects decoding will make, without making any."""
    match message.WhichOneof("kind"):
        case "tensor":
            # A frame's names cost far less than a row's label or a table's cell.
            return sum(message.tensor.shape[:1]) + len(message.tensor.columns) // 8
        case "table":
            return len(message.table.rows) * len(message.table.columns)
    return len(message.photos.files) + len(message.texts.texts)


def _ids(request: Any, limits: Limits) -> list[str]:
    return bounded_list(request.ids, limits)


def _numbers(request: Any, limits: Limits) -> list[int]:
    return bounded_list(request.numbers, limits)


def bounded_list(values: Sequence[T], limits: Limits) -> list[T]:
    """Copy a repeated field that may be empty, unless it is longer than a batch may be."""
    if not values:
        return []
    limits.require_rows(len(values))
    return list(values)


def _array(message: pb.Tensor, limits: Limits) -> Array:
    if message.data_type not in DTYPES:
        raise InvalidInput(f"the tensor's data_type is {message.data_type}, which names no dtype")
    dtype = DTYPES[message.data_type]
    # A few axes more than are allowed will do to refuse the shape.
    shape = list(message.shape[:8])
    require_shape(shape)
    limits.require_rows(shape[0])
    data = message.data
    expected = math.prod(shape) * dtype.itemsize
    if len(data) != expected:
        raise InvalidInput(f"{dtype} of shape {shape} takes {expected} bytes, not {len(data)}")
    if len(message.columns) not in (0, shape[1]):
        raise InvalidInput(f"the tensor has shape {shape} but {len(message.columns)} columns")
    return Array(np.ndarray(shape, dtype, data), tuple(message.columns))


def _table(message: pb.Table, limits: Limits) -> Table:
    rows = message.rows
    width = len(message.columns)
    limits.require_rows(len(rows), width)
    if not width:
        raise InvalidInput("the batch is empty: its rows have no columns")
    columns = list(message.columns)
    require_distinct(columns, "column")

    def cells_of(row: int) -> Iterator[object]:
        cells = rows[row].cells
        if len(cells) != width:
            raise InvalidInput(f"row {row} has {len(cells)} cells for {width} columns")
        return map(cell, cells)

    return read_table(columns, map(cells_of, range(len(rows))), len(rows))
