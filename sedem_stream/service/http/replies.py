"""From the core's results to JSON, in the shapes of `shapes.py`."""

import base64
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from pydantic_core import to_json

from sedem_client.batch import Array, Text
from sedem_client.results import Prediction, Sample, Status
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.service.encoding import PIECE_CANDIDATES, status_fields
from sedem_stream.service.http.inputs import PHOTO, TEXT
from sedem_stream.service.http.thumbnails import thumbnail


def encode(value: Any) -> bytes:
    """Dataclasses become objects, NumPy's values lists and numbers, and NaN null."""
    return to_json(value, inf_nan_mode="null", fallback=lambda each: each.tolist())


def predictions(prediction: Prediction) -> bytes:
    top_k = prediction.top_probabilities.shape[1]
    return _in_pieces("predictions", _answers(prediction), max(1, PIECE_CANDIDATES // top_k))


def status(report: Status) -> bytes:
    return encode(status_fields(report))


def samples(listed: list[Sample], side: int | None) -> bytes:
    """With a `side`, photos and images become thumbnails."""
    described = (vars(each) | {"input": _input(each.input, side)} for each in listed)
    return _in_pieces("samples", described, 1)


def _in_pieces(name: str, items: Iterable[Any], step: int) -> bytes:
    """Objects take several times the memory of their text, and encoding them holds the lock."""
    items, pieces = iter(items), []
    while piece := list(islice(items, step)):
        stop_if_abandoned()
        pieces.append(encode(piece)[1:-1])
    return b'{"%s":[%s]}' % (name.encode(), b",".join(pieces))


def _answers(prediction: Prediction) -> Iterator[dict[str, Any]]:
    confidences, experts = prediction.confidences.tolist(), prediction.experts.tolist()
    novelty, unknown = prediction.novelty.tolist(), prediction.unknown.tolist()
    taught, deferred = prediction.taught.tolist(), prediction.deferred.tolist()
    for row, label in enumerate(prediction.labels):
        top = zip(
            prediction.top_labels[row], prediction.top_probabilities[row].tolist(), strict=True
        )
        yield {
            "label": label,
            "confidence": confidences[row],
            "expert": experts[row],
            "novelty": novelty[row],
            "unknown": unknown[row],
            "taught": taught[row],
            "deferred": deferred[row],
            "top": [{"label": each, "probability": probability} for each, probability in top],
            "similar": prediction.similar[row] if prediction.similar else (),
            "reasons": prediction.reasons[row] if prediction.reasons else (),
        }


def _input(value: Any, side: int | None) -> Any:
    """As a caller would send it. A photo is only ever base64 within JSON, which no browser runs."""
    if isinstance(value, dict):
        return {name: _input(cell, side) for name, cell in value.items()}
    is_image = isinstance(value, np.ndarray) and Array(value[None]).kind == "images"
    if side and (is_image or isinstance(value, bytes)):
        value = thumbnail(value, side)
    if isinstance(value, bytes):
        return {PHOTO: base64.b64encode(value).decode()}
    return {TEXT: str(value)} if isinstance(value, Text) else value
