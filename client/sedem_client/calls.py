"""Every call of a client, described once for the blocking client and the asyncio one.

A call is a generator that does no input or output. It yields each `Request` that it needs sent, is
resumed with the reply, and returns the call's result. `transport.py` does the sending.
`Client` documents the parameters.
"""

from collections.abc import Generator, Iterable
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

from sedem_client import decoding
from sedem_client.descriptions import Descriptions, as_descriptions
from sedem_client.encoding import (
    checked_batch,
    encode_ids,
    encode_label,
    encode_labels,
    encode_numbers,
    encode_samples,
    parts,
    refusing_malformed,
    valid_text,
)
from sedem_client.errors import SedemError, invalid
from sedem_client.marks import MarkedWrite, MarkedWrites, Marks
from sedem_client.producers import Producer
from sedem_client.results import (
    CheckpointInfo,
    Label,
    ModelInfo,
    Prediction,
    Receipt,
    Sample,
    SourceInfo,
    Span,
    Status,
)
from sedem_client.sizes import parse_size
from sedem_client.v1 import sedem_pb2 as pb
from sedem_client.window import in_batch

T = TypeVar("T")


class Request(NamedTuple):
    """A message for one method of `SedemService`."""

    method: str
    message: Any


Call = Generator[Request, Any, T]


class StreamBatch(NamedTuple):
    """One of `learn_stream`'s batches, which may also be a plain tuple.

    `x`, `labels`, `ids`, `spans` and `keys` are as for `Client.learn`.
    """

    x: Any
    labels: Any
    ids: Any = None
    spans: Iterable[Span] = ()
    producer: str | None = None
    """A name for this batch alone, under which it is learned only once."""
    keys: Any = None
    marks: Marks | None = None
    """The marks by which `sedem learn` will know these rows of a file again."""


# Learning and predicting


def learn(
    model: str, x: Any, labels: Any, ids: Any, source: str | None, keys: Any, spans: Iterable[Span]
) -> Call[Receipt]:
    request = pb.LearnRequest()
    _fill_learn_request(request, model, StreamBatch(x, labels, ids, spans, keys=keys), source)
    reply = yield Request("Learn", request)
    return decoding.receipt(reply)


def stream_request(
    model: str, batch: tuple[Any, ...], source: str | None, producer: Producer, number: int
) -> pb.LearnStreamRequest:
    """Make the request for a stream's batch. A refusal names the batch by its `number`."""
    request = pb.LearnStreamRequest()
    batch = StreamBatch(*batch)
    try:
        _fill_learn_request(request.batch, model, batch, source)
    except SedemError as error:
        raise in_batch(number, error) from None
    if batch.producer:
        producer = Producer(batch.producer)
    producer.stamp(request.batch.origin)
    return request


def describe_labels(model: str, descriptions: Descriptions, source: str | None) -> Call[Receipt]:
    pairs = refusing_malformed(as_descriptions)(descriptions)
    request = pb.DescribeLabelsRequest(model=model, source=_source(source))
    for label, text in pairs:
        description = valid_text(text, f"the description of {label!r}")
        request.descriptions.add(label=encode_label(label), description=description)
    reply = yield Request("DescribeLabels", request)
    return decoding.receipt(reply)


def predict(
    model: str,
    x: Any,
    top_k: int,
    false_alarm_rate: float,
    ids: Any,
    prior: str | None,
    similar: int,
    reasons: int,
    target_accuracy: float | None,
) -> Call[Prediction]:
    batch = checked_batch(x)
    names = _optional_ids(ids)
    if ids is not None and len(names) != len(batch):
        raise invalid(f"the batch has {len(batch)} rows but {len(names)} ids")
    listed = _count("top_k", top_k, 1) + _count("similar", similar) + _count("reasons", reasons)
    replies = []
    for rows, part in parts(batch, listed):
        request = pb.PredictRequest(
            model=model,
            top_k=top_k,
            false_alarm_rate=false_alarm_rate,
            ids=names[rows],
            prior=prior,
            similar=similar,
            reasons=reasons,
            target_accuracy=target_accuracy,
        )
        try:
            encode_samples(part, request.samples)
            reply = yield Request("Predict", request)
        except SedemError as error:
            if rows.start == 0:
                raise
            # A refusal counts the part's rows from 0.
            raise SedemError(error.code, f"in the part from row {rows.start} on, {error}") from None
        replies.append(reply)
    return decoding.prediction(replies, similar, reasons)


def feedback(
    model: str,
    ids: Any,
    labels: Any,
    source: str | None,
    numbers: Any,
    keys: Any,
    spans: Iterable[Span],
    teacher: bool | None,
    disputed: Any,
    as_of: int | None,
) -> Call[Receipt]:
    request = pb.FeedbackRequest(
        model=model,
        ids=encode_ids(ids),
        labels=encode_labels(labels),
        origin=_origin(spans, keys),
        source=_source(source),
        numbers=encode_numbers(numbers),
        disputed=encode_ids(disputed),
        as_of=_as_of(as_of),
    )
    if teacher is not None:
        request.teacher = teacher
    reply = yield Request("Feedback", request)
    return decoding.receipt(reply)


def status(model: str, target_accuracy: float) -> Call[Status]:
    reply = yield Request("Status", pb.StatusRequest(model=model, target_accuracy=target_accuracy))
    return decoding.status(reply)


# Edits


def relabel(
    model: str,
    ids: Any,
    labels: Any,
    wait: bool,
    source: str | None,
    numbers: Any,
    as_of: int | None,
) -> Call[Receipt]:
    request = pb.RelabelRequest(
        model=model,
        ids=encode_ids(ids),
        labels=encode_labels(labels),
        wait=wait,
        source=_source(source),
        numbers=encode_numbers(numbers),
        as_of=_as_of(as_of),
    )
    reply = yield Request("Relabel", request)
    return decoding.receipt(reply)


def delete(
    model: str,
    ids: Any,
    wait: bool,
    numbers: Any,
    waiting: bool,
    by_key: bool,
    as_of: int | None,
    spans: Iterable[Span],
) -> Call[Receipt]:
    request = pb.DeleteRequest(
        model=model,
        ids=encode_ids(ids),
        wait=wait,
        origin=_origin(spans),
        numbers=encode_numbers(numbers),
        waiting=waiting,
        by_key=by_key,
        as_of=_as_of(as_of),
    )
    reply = yield Request("Delete", request)
    return decoding.receipt(reply)


def undo(model: str, source: str | None, wait: bool, writes: Any, force: bool) -> Call[Receipt]:
    request = pb.UndoRequest(
        model=model, source=_source(source), wait=wait, force=force, writes=encode_numbers(writes)
    )
    reply = yield Request("Undo", request)
    return decoding.receipt(reply)


def forget(model: str, label: Label, erase: bool, wait: bool, source: str | None) -> Call[Receipt]:
    request = pb.ForgetRequest(
        model=model, label=encode_label(label), erase=erase, wait=wait, source=_source(source)
    )
    reply = yield Request("Forget", request)
    return decoding.receipt(reply)


def rename(model: str, label: Label, new_label: Label, source: str | None) -> Call[None]:
    request = pb.RenameRequest(
        model=model,
        label=encode_label(label),
        new_label=encode_label(new_label),
        source=_source(source),
    )
    yield Request("Rename", request)


def rebuild(
    model: str, preset: str | None, stem: str | None, wait: bool, text_stem: str | None, force: bool
) -> Call[None]:
    request = pb.RebuildRequest(
        model=model, preset=preset, stem=stem, text_stem=text_stem, wait=wait, force=force
    )
    yield Request("Rebuild", request)


def set_history(model: str, size: int | str) -> Call[None]:
    try:
        capacity = parse_size(size)
    except ValueError as error:
        raise invalid(str(error)) from None
    yield Request("SetHistory", pb.SetHistoryRequest(model=model, capacity_bytes=capacity))


# Listings


def samples(
    model: str,
    limit: int,
    label: Label | None,
    ids: Any,
    source: str | None,
    contains: str,
    before: int | None,
    inputs: bool,
) -> Call[list[Sample]]:
    names = _optional_ids(ids)
    if ids is not None and not names:
        # The daemon would take an empty list for no filter. No sample's number is below 0.
        before = 0
    request = pb.ListSamplesRequest(
        model=model,
        label=None if label is None else encode_label(label),
        ids=names,
        source=None if source is None else _source(source),
        before=before,
        contains=valid_text(contains, "the words to find"),
        limit=_count("limit", limit, 1),
        inputs=inputs,
    )
    reply = yield Request("ListSamples", request)
    return decoding.samples(reply)


def sources(model: str, limit: int) -> Call[list[SourceInfo]]:
    request = pb.ListSourcesRequest(model=model, limit=_count("limit", limit, 1))
    reply = yield Request("ListSources", request)
    return decoding.sources(reply)


def suspects(model: str, limit: int, inputs: bool) -> Call[list[Sample]]:
    request = pb.ListSuspectsRequest(model=model, limit=_count("limit", limit, 1), inputs=inputs)
    reply = yield Request("ListSuspects", request)
    return decoding.samples(reply)


def review(model: str, limit: int, ids: Any, inputs: bool) -> Call[list[Sample]]:
    names = _optional_ids(ids)
    if ids is not None and not names:
        raise invalid("there are no ids; give some, or None")
    request = pb.ListForReviewRequest(
        model=model, limit=_count("limit", limit, 1), ids=names, inputs=inputs
    )
    reply = yield Request("ListForReview", request)
    return decoding.samples(reply)


def offsets(model: str) -> Call[dict[str, int]]:
    reply = yield Request("ListOffsets", pb.ListOffsetsRequest(model=model))
    return dict(reply.offsets)


def marks(model: str) -> Call[MarkedWrites]:
    writes: list[MarkedWrite] = []
    while True:
        reply = yield Request("ListMarks", pb.ListMarksRequest(model=model, start=len(writes)))
        if not reply.writes:
            return MarkedWrites(writes, dict(reply.file_producers))
        writes += map(decoding.marked_write, reply.writes)


def add_marks(model: str, marks: Marks, source: str | None) -> Call[None]:
    origin = _origin((), marks=marks)
    request = pb.FeedbackRequest(model=model, origin=origin, source=_source(source))
    yield Request("Feedback", request)


# Models and checkpoints


def create_model(
    model: str,
    preset: str | None,
    stem: str | None,
    text_stem: str | None,
    prior: str | None,
    multi_label: bool,
) -> Call[None]:
    request = pb.CreateModelRequest(
        model=model,
        preset=preset,
        stem=stem,
        text_stem=text_stem,
        prior=prior,
        multi_label=multi_label,
    )
    yield Request("CreateModel", request)


def list_models() -> Call[list[ModelInfo]]:
    reply = yield Request("ListModels", pb.ListModelsRequest())
    return decoding.models(reply)


def daemon_id() -> Call[str]:
    reply = yield Request("ListModels", pb.ListModelsRequest())
    return str(reply.daemon_id)


def delete_model(model: str) -> Call[None]:
    yield Request("DeleteModel", pb.DeleteModelRequest(model=model))


def create_checkpoint(model: str, name: str) -> Call[CheckpointInfo]:
    reply = yield Request("CreateCheckpoint", pb.CreateCheckpointRequest(model=model, name=name))
    return decoding.checkpoint(reply.checkpoint)


def list_checkpoints(model: str) -> Call[list[CheckpointInfo]]:
    reply = yield Request("ListCheckpoints", pb.ListCheckpointsRequest(model=model))
    return [decoding.checkpoint(each) for each in reply.checkpoints]


def delete_checkpoint(model: str, name: str) -> Call[None]:
    yield Request("DeleteCheckpoint", pb.DeleteCheckpointRequest(model=model, name=name))


def rollback(model: str, name: str, force: bool) -> Call[None]:
    yield Request("Rollback", pb.RollbackRequest(model=model, name=name, force=force))


# The parts of requests


def _fill_learn_request(
    request: pb.LearnRequest, model: str, batch: StreamBatch, source: str | None
) -> None:
    request.model = model
    request.source = _source(source)
    encode_samples(batch.x, request.samples)
    request.labels.extend(encode_labels(batch.labels))
    request.ids.extend(_optional_ids(batch.ids))
    if batch.ids is not None and not request.ids:
        raise invalid("there are no ids; give one for each row, or None")
    request.origin.CopyFrom(_origin(batch.spans, batch.keys, batch.marks))


def _count(name: str, value: int, least: int = 0) -> int:
    if not (isinstance(value, int | Integral) and least <= value < 2**32):
        raise invalid(f"{name} must be a whole number from {least} up, not {value}")
    return value


def _optional_ids(ids: Any) -> list[str]:
    return [] if ids is None else encode_ids(ids)


def _as_of(write: int | None) -> int | None:
    return None if write is None else encode_numbers([write])[0]


def _source(source: str | None) -> str:
    if not isinstance(source, str | None):
        raise invalid(f"the source is a {type(source).__name__}; give a string")
    return valid_text(source or "", "the source")


def _origin(spans: Iterable[Span], keys: Any = None, marks: Marks | None = None) -> pb.Origin:
    """Make a write's origin, less its producer and sequence, which the transport adds."""
    return pb.Origin(
        spans=[Span(*span)._asdict() for span in spans],
        keys=_optional_ids(keys),
        marks=None if marks is None else marks._asdict(),
    )
