"""From the core's results to replies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sedem_client.results import Label, Prediction, Receipt, Status
from sedem_client.v1 import sedem_pb2 as pb
from sedem_stream.interruption import stop_if_abandoned

# Labels encoded at a time. A message takes several times the memory of its bytes.
PIECE_CANDIDATES = 1 << 14


@dataclass(frozen=True)
class Serialized:
    """A reply that is bytes already."""

    data: bytes

    def SerializeToString(self) -> bytes:
        return self.data


def label(value: Label) -> pb.Label:
    _fill(message := pb.Label(), value)
    return message


def receipt(done: Receipt) -> pb.LearnResponse:
    return pb.LearnResponse(
        samples_seen=done.samples_seen, duplicate=done.duplicate, new_columns=done.new_columns
    )


def feedback_receipt(done: Receipt) -> pb.FeedbackResponse:
    return pb.FeedbackResponse(
        samples_seen=done.samples_seen, duplicate=done.duplicate, expired_ids=done.expired_ids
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
    for best, confidence, expert, novelty, unknown, top_labels, probabilities in zip(
        prediction.labels[rows],
        prediction.confidences[rows].tolist(),
        prediction.experts[rows].tolist(),
        prediction.novelty[rows].tolist(),
        prediction.unknown[rows].tolist(),
        prediction.top_labels[rows],
        prediction.top_probabilities[rows].tolist(),
        strict=True,
    ):
        answer = reply.predictions.add(
            confidence=confidence, expert=expert, novelty=novelty, unknown=unknown
        )
        _fill(answer.label, best)
        for candidate, probability in zip(top_labels, probabilities, strict=True):
            _fill(answer.top.add(probability=probability).label, candidate)
    return reply


def status(report: Status) -> pb.StatusResponse:
    """The messages' fields are named as the results' are."""
    fields = _fields(
        report,
        labels=[
            {"label": label(each), "count": count, "recall": report.recalls.get(each)}
            for each, count in report.labels.items()
        ],
        experts=[_fields(each, labels=map(label, each.labels)) for each in report.experts],
        events=[
            _fields(each, label=None if each.label is None else label(each.label))
            for each in report.events
        ],
    )
    del fields["recalls"]
    return pb.StatusResponse(**fields)


def _fill(message: pb.Label, value: Label) -> None:
    """In place, which spares a message and its copy for each label of a reply."""
    if isinstance(value, str):
        message.text = value
    else:
        message.number = value


def _fields(report: object, **converted: Any) -> dict[str, Any]:
    return vars(report) | converted
