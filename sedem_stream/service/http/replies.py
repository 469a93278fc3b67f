"""Converting the core's results to JSON, in the shapes of `shapes/results.py`."""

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
    """Encode as JSON. A dataclass becomes an object, a NumPy array a list, and NaN null."""
    return to_json(value, inf_nan_mode="null", fallback=lambda each: each.tolist())


def predictions(prediction: Prediction) -> bytes:
    top_k = prediction.top_probabilities.shape[1]
    rows_per_piece = max(1, PIECE_CANDIDATES // top_k)
    return _encode_in_pieces("predictions", _answers(prediction), rows_per_piece)


def status(report: Status) -> bytes:
    return encode(status_fields(report))


def samples(listed: list[Sample], thumbnail_side: int | None) -> bytes:
    """Encode samples. With a `thumbnail_side`, their photos and images become thumbnails."""
    objects = (_sample_as_json(sample, thumbnail_side) for sample in listed)
    return _encode_in_pieces("samples", objects, items_per_piece=1)


def _encode_in_pieces(name: str, items: Iterable[Any], items_per_piece: int) -> bytes:
    """Encode `{name: [items]}`, a few items at a time.

    Objects take several times the memory of their text, and encoding holds the interpreter lock.
    """
    remaining = iter(items)
    pieces = []
    while piece := list(islice(remaining, items_per_piece)):
        stop_if_abandoned()
        without_brackets = encode(piece)[1:-1]
        pieces.append(without_brackets)
    return b'{"%s":[%s]}' % (name.encode(), b",".join(pieces))


def _answers(prediction: Prediction) -> Iterator[dict[str, Any]]:
    confidences = prediction.confidences.tolist()
    experts = prediction.experts.tolist()
    novelty = prediction.novelty.tolist()
    unknown = prediction.unknown.tolist()
    taught = prediction.taught.tolist()
    deferred = prediction.deferred.tolist()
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


def _sample_as_json(sample: Sample, thumbnail_side: int | None) -> dict[str, Any]:
    return vars(sample) | {"input": _input_as_json(sample.input, thumbnail_side)}


def _input_as_json(value: Any, thumbnail_side: int | None) -> Any:
    """Return an input as a caller would send it.

    A stored photo is only ever sent as base64 within JSON, so no browser can run it as a page.
    """
    if isinstance(value, dict):
        return {name: _input_as_json(cell, thumbnail_side) for name, cell in value.items()}
    is_image = isinstance(value, np.ndarray) and Array(value[None]).kind == "images"
    if thumbnail_side and (is_image or isinstance(value, bytes)):
        value = thumbnail(value, thumbnail_side)
    if isinstance(value, bytes):
        return {PHOTO: base64.b64encode(value).decode()}
    return {TEXT: str(value)} if isinstance(value, Text) else value
