"""Upgrading format 1, in which a model had one input and the log held samples as sent."""

import json
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from sedem_client.batch import INPUT, Array, Batch, Photos
from sedem_client.values import as_batch
from sedem_stream.store.format.tags import RECORDS
from sedem_stream.store.format.version_2 import trees as version_2

Fields = dict[str, Any]


def upgraded(node: Any) -> Any:
    """Rewrite a tree as format 2 has it, from the leaves up. Its tensors stay as they are."""
    match node:
        case list():
            return list(map(upgraded, node))
        case {"class": tag, "fields": fields}:
            rewrite = _REWRITES.get(tag, dict)
            return _record(tag, **rewrite(**upgraded(fields)))
        case dict():
            return {key: upgraded(value) for key, value in node.items()}
    return node


def change(kind: str, text: str, batch: Batch | None) -> Any:
    """Build a log entry from its samples and from the JSON `text` of its other fields."""
    fields = json.loads(text)
    if batch:
        fields["samples"] = batch
    if "settings" in fields:
        settings = version_2.settings(_settings(**fields["settings"]))
        fields["settings"] = _built("Settings", settings)
    return _built(kind, fields)


def samples(header: Fields, data: bytes) -> Batch:
    """Build a batch from a stored array, stored photos or stored rows."""
    if "dtype" in header:
        return Batch.of(Array(np.frombuffer(data, header["dtype"]).reshape(header["shape"])))
    if "sizes" in header:
        bounds = pairwise(accumulate(header["sizes"], initial=0))
        return Batch.of(Photos([data[begin:end] for begin, end in bounds]))
    return as_batch(header["rows"])


def _settings(**fields: Any) -> Fields:
    """Add the settings that version 1 lacked. Its models read every string as a category."""
    # The old default must not pass for the user's own choice. With no memory, 0 stands for it.
    if fields["fourier_features"] == 1024:
        fields["fourier_features"] = 0
    return fields | {"memory_size": 0, "prior": "equal", "text_stem": "none"}


def _trials(**fields: Any) -> Fields:
    return fields | {"served": fields["answers"]}


def _model(intake: Any, mixture: Any) -> Fields:
    moved = {key: mixture["fields"].pop(key) for key in ("examiner", "drift", "calm")}
    return {"intake": intake, "mixture": mixture, **moved}


def _intake(layout: Any, early: Any, waiting: Any, waiting_inputs: Any, **rest: Any) -> Fields:
    return rest | {
        "schema": _schema(layout),
        "early": _rows(inputs=early),
        "waiting": _rows(inputs=waiting_inputs, features=waiting),
    }


def _answerer(layout: Any, encoder: Any, committed: Any, waiting: None) -> Fields:
    ensemble = _record("Ensemble", router=committed)
    return {"schema": _schema(layout), "encoder": encoder, "committed": ensemble}


def _encoder(stem: Any, **rest: Any) -> Fields:
    if scaler := stem["fields"].pop("scaling", None):
        scaler["fields"]["columns"] = stem["fields"].pop("columns")
    inner = stem["fields"].get("stem")
    if inner and inner["class"] == "PretrainedStem":
        (inner["fields"]["width"],) = rest["shape"]["tuple"]
    return {"fields": _by_field(_record("FieldEncoder", scaler=scaler, stem=stem, **rest))}


_REWRITES: dict[str, Callable[..., Fields]] = {
    "Settings": _settings,
    "Trials": _trials,
    "Model": _model,
    "Intake": _intake,
    "Answerer": _answerer,
    "Encoder": _encoder,
}


def _schema(layout: Any) -> Any:
    return _record("Schema", fields=_by_field(layout))


def _rows(inputs: Any = None, features: Any = None) -> Any:
    """Join the inputs and the features of some samples, which format 1 stored apart."""
    either = features or inputs
    if not either:
        return None
    fields = {"labels": either["fields"]["labels"]}
    if inputs:
        fields["inputs"] = _by_field(inputs["fields"]["values"])
    return _record("Rows", **fields, features=features and features["fields"]["values"])


def _by_field(node: Any) -> Any:
    return {"keys": [INPUT], "values": [node]}


def _record(tag: str, /, **fields: Any) -> Any:
    return {"class": tag, "fields": fields}


def _built(tag: str, fields: Fields) -> Any:
    kind, attributes = RECORDS[tag]
    return kind(**{attributes[key]: value for key, value in fields.items()})
