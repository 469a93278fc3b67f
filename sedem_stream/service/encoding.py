"""From the core's results to replies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from google.protobuf.message import Message

from sedem_client.encoding import encode_samples
from sedem_client.marks import MarkedWrites
from sedem_client.results import LABEL_FIGURES, Prediction, Receipt, Sample, Status
from sedem_client.targets import Target
from sedem_client.v1 import sedem_pb2 as pb
from sedem_stream.interruption import stop_if_abandoned

Reply = TypeVar("Reply", bound=Message)

# Labels encoded at a time. A message takes several times the memory of its bytes.
PIECE_CANDIDATES = 1 << 14


@dataclass(frozen=True)
class Serialized:
    """A reply that is bytes already."""

    data: bytes

    def SerializeToString(self) -> bytes:
        return self.data


def label(value: Target) -> pb.Label:
    _fill(message := pb.Label(), value)
    return message


def receipt(done: Receipt, kind: type[Reply]) -> Reply:
    """As much of it as a `kind` of reply has fields for."""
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
    """A PredictResponse."""
    return _in_pieces(prediction, lambda piece: piece)


def streamed_answers(prediction: Prediction) -> Serialized:
    return _in_pieces(prediction, lambda piece: pb.PredictStreamResponse(answers=piece))


def _in_pieces(prediction: Prediction, wrap: Callable[[pb.PredictResponse], Any]) -> Serialized:
    """Messages laid end to end are read as one, with their lists joined."""
    rows, top_k = prediction.top_probabilities.shape
    step, pieces = max(1, PIECE_CANDIDATES // top_k), []
    for start in range(0, rows, step):
        stop_if_abandoned()
        pieces.append(wrap(_answers(prediction, slice(start, start + step))).SerializeToString())
    return Serialized(b"".join(pieces))


def _answers(prediction: Prediction, rows: slice) -> pb.PredictResponse:
    reply = pb.PredictResponse()
    for best, confidence, expert, novelty, unknown, taught, top_labels, probabilities in zip(
        prediction.labels[rows],
        prediction.confidences[rows].tolist(),
        prediction.experts[rows].tolist(),
        prediction.novelty[rows].tolist(),
        prediction.unknown[rows].tolist(),
        prediction.taught[rows].tolist(),
        prediction.top_labels[rows],
        prediction.top_probabilities[rows].tolist(),
        strict=True,
    ):
        answer = reply.predictions.add(
            confidence=confidence, expert=expert, novelty=novelty, unknown=unknown, taught=taught
        )
        _fill(answer.label, best)
        for candidate, probability in zip(top_labels, probabilities, strict=True):
            _fill(answer.top.add(probability=probability).label, candidate)
    for row in prediction.deferred[rows].nonzero()[0].tolist():
        reply.predictions[row].deferred = True
    for answer, nearest in zip(reply.predictions, prediction.similar[rows], strict=False):
        for each in nearest:
            _fill(answer.similar.add(id=each.id, similarity=each.similarity).label, each.label)
    for answer, reasons in zip(reply.predictions, prediction.reasons[rows], strict=False):
        answer.reasons.extend(pb.Reason(**vars(each)) for each in reasons)
    return reply


def status(report: Status) -> pb.StatusResponse:
    """The messages' fields are named as the results' are."""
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
    fields["labels"] = [
        {"label": each, "count": count}
        | {field: by_label.get(each) for field, by_label in figures.items()}
        for each, count in report.labels.items()
    ]
    return fields


def _optional_label(value: Target | None) -> pb.Label | None:
    return None if value is None else label(value)


def _fill(message: pb.Label, value: Target) -> None:
    """In place, which spares a message and its copy for each label of a reply."""
    if isinstance(value, str):
        message.text = value
    elif isinstance(value, tuple):
        message.set.SetInParent()
        for each in value:
            _fill(message.set.labels.add(), each)
    else:
        message.number = value


def _fields(report: object, **converted: Any) -> dict[str, Any]:
    return vars(report) | converted


def marks(page: MarkedWrites) -> pb.ListMarksResponse:
    reply = pb.ListMarksResponse(file_producers=page.file_producers)
    for file, source, digests, numbers in page.writes:
        reply.writes.add(
            file=file, source=source, digests=digests.tobytes(), numbers=numbers.tobytes()
        )
    return reply
