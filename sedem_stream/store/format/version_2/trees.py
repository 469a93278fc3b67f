"""Rewriting the trees and the settings of format 2."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from sedem_stream.settings import AUTO, AUTO_ACCURATE, NO_TEXT, PRESETS, Settings
from sedem_stream.store.format.version_2 import models, parts

Fields = dict[str, Any]

_TAG_PREFIX = "version 2 "
# The builders of a whole model read these records as they were stored.
_PLAIN = """Model Answerer Progress Mixture Trainer Buffer Memory Index Ensemble Examiner Record
Probes Trials DriftWatch Inquiry Block ColumnNetwork"""
# Nothing of today's design is made from these.
_DROPPED = """Blend Replay RecentRows Weighting Calibration Reliability FeatureCoding CellCoding
MixedCoding"""
# With basic preprocessing, today's defaults stand for the very stems that were the defaults then.
_FORMER_DEFAULT_STEMS = {
    "patches": AUTO,
    "mirrored": AUTO_ACCURATE,
    "sentence-transformers/all-MiniLM-L6-v2": AUTO,
}

_BY_TAG: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(_PLAIN.split(), SimpleNamespace),
    "Learner": models.learner_state,
    "Snapshot": models.snapshot_state,
    "Centres": parts.centres,
    "Decoders": parts.decoders,
    "Expert": parts.expert,
    "FieldwiseSelector": parts.whole_selector,
}
BUILDERS = {_TAG_PREFIX + tag: builder for tag, builder in _BY_TAG.items()}


def upgraded(node: Any) -> Any:
    """Rewrite a tree for format 3, marking the records that need one of the `BUILDERS`."""
    match node:
        case list():
            return list(map(upgraded, node))
        case {"tuple": [{"class": "Settings"}, _, {"class": "Vocabulary"}, _] as state}:
            return _marked("Learner", {"state": upgraded(state)})
        case {"tuple": [{"class": "Settings"}, {"class": "Progress"}, _] as state}:
            return _marked("Snapshot", {"state": upgraded(state)})
        case {"class": "Settings", "fields": fields}:
            return {"class": "Settings", "fields": settings(fields)}
        case {"class": "Encoder", "fields": fields}:
            return {"class": "Encoder", "fields": {"fields": upgraded(fields["fields"])}}
        case {"class": "Adam", "fields": fields}:
            # Only the optimizer of `Replay`, which is dropped, decayed its weights.
            kept = {key: value for key, value in fields.items() if key != "weight_decay"}
            return {"class": "Adam", "fields": upgraded(kept)}
        case {"class": tag} if tag in _DROPPED.split():
            return None
        case {"class": tag, "fields": fields} if _TAG_PREFIX + tag in BUILDERS:
            return _marked(tag, upgraded(fields))
        case dict():
            return {key: upgraded(value) for key, value in node.items()}
    return node


def settings(stored: Fields) -> Fields:
    """Move settings to today's defaults where they had the old ones, and find their preset."""
    fields = {key: value for key, value in stored.items() if key != "probe_capacity"}
    if fields["network"] == "columns":
        fields["network"] = "mlp"
    # The defaults of format 2 were a memory of 8,192 samples and 32 MiB. Format 1 had no memory.
    is_from_version_1 = fields["text_stem"] == NO_TEXT and fields["selector"] == "linear"
    if fields["memory_size"] == 8192 or (is_from_version_1 and not fields["memory_size"]):
        fields["memory_size"] = Settings.memory_size
    if fields.get("memory_mib", 32) == 32:
        fields["memory_mib"] = Settings.memory_mib
    fields["stem"] = _FORMER_DEFAULT_STEMS.get(fields["stem"], fields["stem"])
    fields["text_stem"] = _FORMER_DEFAULT_STEMS.get(fields["text_stem"], fields["text_stem"])

    def count_differences(name: str) -> int:
        return sum(value != getattr(PRESETS[name], key) for key, value in fields.items())

    nearest_preset = min(PRESETS, key=count_differences)
    return fields | {"preset": nearest_preset, "preprocessing": "basic"}


def _marked(tag: str, fields: Fields) -> Any:
    return {"class": _TAG_PREFIX + tag, "fields": fields}
