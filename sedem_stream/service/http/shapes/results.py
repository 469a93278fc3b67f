"""The replies. Those that share a name with one of the client's results mirror it."""

import dataclasses
from collections.abc import Container
from typing import Any, Literal

from pydantic import create_model

from sedem_client import results
from sedem_client.targets import Target
from sedem_stream.runtime.limits import Limits
from sedem_stream.service.http.shapes.base import Shape
from sedem_stream.service.http.shapes.inputs import Input


class Error(Shape):
    error: str
    """This gives the cause in words."""
    code: str
    """This is the name of the gRPC status code, such as `NOT_FOUND`."""


class Server(Shape):
    version: str
    role: Literal["writer", "replica"]
    rights: Literal["full", "read-only"]
    """The caller's token has these rights."""
    models: list[str] | None
    """The caller's token covers these models, where `*` stands for any characters. This is null if
    it covers all."""
    limits: Limits


class Candidate(Shape):
    label: results.Label
    probability: float


class Prediction(Shape):
    label: Target
    """A multi-label model answers with a list of the labels that reach their thresholds."""
    confidence: float
    expert: int
    novelty: float
    """This runs from 0 to 1. The higher it is, the less the input is like the learned samples."""
    unknown: bool
    taught: bool
    """If this is true, the model has learned this very input, which is then no fair test of it."""
    deferred: bool
    """If this is true, ask the teacher and send its label as feedback. Only a request with a
    `target_accuracy` has inputs deferred."""
    top: list[Candidate]
    similar: list[results.Similar]
    reasons: list[results.Reason]


class Predictions(Shape):
    predictions: list[Prediction]
    """They are in the order of the inputs."""


class LabelStatus(Shape):
    label: results.Label
    count: int
    recall: float | None
    precision: float | None
    recall_count: int | None
    """The recall was measured on this many samples."""
    precision_count: int | None
    """The precision was measured on this many answers."""
    threshold: float | None
    """A multi-label model puts the label in an answer if its probability is at least this."""


def _shape_of(result: Any, *, without: Container[str] = (), **replaced: Any) -> type[Shape]:
    """Derive a shape from one of the client's dataclasses, so that it gains any new field."""
    types: dict[str, Any] = {}
    for field in dataclasses.fields(result):
        if field.name not in without:
            types[field.name] = replaced.get(field.name, field.type)
    return create_model(result.__name__, __base__=Shape, __doc__=result.__doc__, **types)


Status = _shape_of(results.Status, without=results.LABEL_FIGURES, labels=list[LabelStatus])
Sample = _shape_of(results.Sample, input=Input | None)


class Samples(Shape):
    samples: list[Sample]  # type: ignore[valid-type]


class SampleCount(Shape):
    count: int


class Sources(Shape):
    sources: list[results.SourceInfo]


class Offsets(Shape):
    offsets: dict[str, int]
    """This maps each outside log to the end of its last span."""


class Models(Shape):
    models: list[results.ModelInfo]


class Checkpoints(Shape):
    checkpoints: list[results.CheckpointInfo]
