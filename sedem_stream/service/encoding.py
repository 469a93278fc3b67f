"""Turning the core's results into gRPC replies."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from google.protobuf.message import Message

from sedem_client.encoding import encode_samples
from sedem_client.marks import MarkedWrites
from sedem_client.results import LABEL_FIGURES, Prediction, Receipt, Sample, Similar, Status
from sedem_client.targets import Target
from sedem_client.v1 import sedem_pb2 as pb
from sedem_stream.interruption import stop_if_abandoned

Reply = TypeVar("Reply", bound=Message)

# Labels are encoded this many at a time, since a message takes several times its bytes in memory.
PIECE_CANDIDATES = 1 << 14


@dataclass(slots=True)
class Serialized:
    """A reply that is bytes already."""

    data: bytes

    def SerializeToString(self) -> bytes:
        return self.data


def label(value: Target) -> pb.Label:
    message = pb.Label()
    _fill_label(message, value)
    return message


def receipt(done: Receipt, kind: type[Reply]) -> Reply:
    """Encode as much of a receipt as a `kind` of reply has fields for."""
    edits = {name: getattr(done, name) for name in pb.Edits.DESCRIPTOR.fields_by_name}
    fields = vars(done) | {"edits": edits if any(edits.values()) else None}
    return kind(**{name: fields[name] for name in kind.DESCRIPTOR.fields_by_name})


def samples(listed: list[Sample], kind: Callable[..., Reply]) -> Reply:
    return kind(samples=map(_sample, listed))


def _sample(each: Sample) -> dict[str, Any]:
    return _fields(
        each,
        label=_optional_label(each.label),
        suggested=_optional_label(each.suggested),
        earlier_labels=map(label, each.earlier_labels),
        input=None if each.input is None else encode_samples([each.input]),
    )


def answers(prediction: Prediction) -> Serialized:
    """Encode a PredictResponse."""
    return Serialized(b"".join(piece.SerializeToString() for piece in _pieces(prediction)))


def streamed_answers(prediction: Prediction) -> Serialized:
    """Encode a PredictStreamResponse."""
    replies = (pb.PredictStreamResponse(answers=piece) for piece in _pieces(prediction))
    return Serialized(b"".join(reply.SerializeToString() for reply in replies))


def _pieces(prediction: Prediction) -> Iterator[pb.PredictResponse]:
    """Encode some rows at a time. Messages laid end to end are read as one, with joined lists."""
    rows, top_k = prediction.top_probabilities.shape
    piece_rows = max(1, PIECE_CANDIDATES // top_k)
    if rows <= piece_rows:
        yield _answers(prediction)
        return
    for start in range(0, rows, piece_rows):
        stop_if_abandoned()
        yield _answers(prediction.of_rows(slice(start, start + piece_rows)))


def _answers(prediction: Prediction) -> pb.PredictResponse:
    reply = pb.PredictResponse()
    confidences = prediction.confidences.tolist()
    experts = prediction.experts.tolist()
    novelty = prediction.novelty.tolist()
    unknown = prediction.unknown.tolist()
    taught = prediction.taught.tolist()
    deferred = prediction.deferred.tolist()
    top_probabilities = prediction.top_probabilities.tolist()
    for row, best in enumerate(prediction.labels):
        answer = reply.predictions.add()
        _fill_label(answer.label, best)
        answer.confidence = confidences[row]
        answer.expert = experts[row]
        answer.novelty = novelty[row]
        answer.unknown = unknown[row]
        answer.taught = taught[row]
        answer.deferred = deferred[row]
        for each, probability in zip(
            prediction.top_labels[row], top_probabilities[row], strict=True
        ):
            candidate = answer.top.add()
            candidate.probability = probability
            _fill_label(candidate.label, each)
        if prediction.similar:
            _fill_similar(answer, prediction.similar[row])
        if prediction.reasons:
            answer.reasons.extend(pb.Reason(**vars(each)) for each in prediction.reasons[row])
    return reply


def _fill_similar(answer: pb.Prediction, nearest: list[Similar]) -> None:
    for sample in nearest:
        message = answer.similar.add(id=sample.id, similarity=sample.similarity)
        _fill_label(message.label, sample.label)


def status(report: Status) -> pb.StatusResponse:
    """Encode a status. The messages' fields are named as the results' are."""
    fields = status_fields(report)
    fields.update(
        labels=[each | {"label": label(each["label"])} for each in fields["labels"]],
        experts=[_fields(each, labels=map(label, each.labels)) for each in report.experts],
        events=[_fields(each, label=_optional_label(each.label)) for each in report.events],
        inputs=[{"name": name, "kind": kind} for name, kind in report.inputs.items()],
        accuracy_curve=map(vars, report.accuracy_curve),
        history=report.history and vars(report.history),
        cascade=report.cascade and vars(report.cascade),
        confusions=[
            _fields(each, label=label(each.label), answer=label(each.answer))
            for each in report.confusions
        ],
    )
    return pb.StatusResponse(**fields)


def status_fields(report: Status) -> dict[str, Any]:
    """Return the fields as both transports send them, with each label's figures in one entry."""
    fields = vars(report).copy()
    figures = {field: fields.pop(name) for name, field in LABEL_FIGURES.items()}
    fields["labels"] = []
    for each, count in report.labels.items():
        own_figures = {field: by_label.get(each) for field, by_label in figures.items()}
        fields["labels"].append({"label": each, "count": count, **own_figures})
    return fields


def _optional_label(value: Target | None) -> pb.Label | None:
    return None if value is None else label(value)


def _fill_label(message: pb.Label, value: Target) -> None:
    """Write a label in place, which spares a message and its copy for each label of a reply."""
    if isinstance(value, str):
        message.text = value
    elif isinstance(value, tuple):
        message.set.SetInParent()
        for each in value:
            _fill_label(message.set.labels.add(), each)
    else:
        message.number = value


def _fields(report: object, **converted: Any) -> dict[str, Any]:
    """Return a dataclass's fields, with the `converted` ones in place of its own."""
    return vars(report) | converted


def marks(page: MarkedWrites) -> pb.ListMarksResponse:
    reply = pb.ListMarksResponse(file_producers=page.file_producers)
    for file, source, digests, numbers in page.writes:
        reply.writes.add(
            file=file, source=source, digests=digests.tobytes(), numbers=numbers.tobytes()
        )
    return reply
