"""From the runtime's values to replies."""

from typing import Any

from sedem_client import CheckpointInfo
from sedem_client.v1 import sedem_pb2 as pb
from sedem_stream.learner.reports import Label, Prediction, Status
from sedem_stream.runtime.model import Model
from sedem_stream.runtime.publisher import Publisher
from sedem_stream.runtime.replica import FollowedModel
from sedem_stream.runtime.writes import Outcome


def label(value: Label) -> pb.Label:
    _fill(message := pb.Label(), value)
    return message


def receipt(outcome: Outcome) -> pb.LearnResponse:
    return pb.LearnResponse(
        samples_seen=outcome.samples_seen,
        duplicate=outcome.duplicate,
        new_columns=outcome.new_columns,
    )


def answers(prediction: Prediction) -> pb.PredictResponse:
    reply = pb.PredictResponse()
    for best, confidence, expert, novelty, unknown, top_labels, probabilities in zip(
        prediction.labels,
        prediction.confidences.tolist(),
        prediction.experts.tolist(),
        prediction.novelty.tolist(),
        prediction.unknown.tolist(),
        prediction.top_labels,
        prediction.top_probabilities.tolist(),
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
    """The messages' fields are named as the reports' are."""
    return pb.StatusResponse(
        **_fields(
            report,
            labels=[_fields(each, label=label(each.label)) for each in report.labels],
            experts=[_fields(each, labels=map(label, each.labels)) for each in report.experts],
            events=[
                _fields(each, label=None if each.label is None else label(each.label))
                for each in report.events
            ],
        )
    )


def model_info(model: Model, publisher: Publisher | None) -> pb.ModelInfo:
    writer = model.writer
    return pb.ModelInfo(
        name=model.name,
        stem=writer.stem,
        samples_seen=writer.snapshot.samples_seen if writer.snapshot else 0,
        error=writer.failure,
        snapshot_version=publisher.version_of(model.name) if publisher else None,
    )


def followed_model_info(model: FollowedModel) -> pb.ModelInfo:
    failure = model.failure
    info = pb.ModelInfo(name=model.name, error=str(failure) if failure else None)
    if served := model.served:
        entry, snapshot = served
        info.stem, info.samples_seen = snapshot.settings.stem, snapshot.samples_seen
        info.snapshot_version = entry.version
    return info


def checkpoint_info(info: CheckpointInfo) -> pb.CheckpointInfo:
    return pb.CheckpointInfo(**vars(info))


def _fill(message: pb.Label, value: Label) -> None:
    """In place, which spares a message and its copy for each label of a reply."""
    if isinstance(value, str):
        message.text = value
    else:
        message.number = value


def _fields(report: object, **converted: Any) -> dict[str, Any]:
    return vars(report) | converted
