"""A classifier that learns from an endless labelled stream and serves while it learns."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sedem_stream.classifier import SedemClassifier
    from sedem_stream.in_process import Sedem
    from sedem_stream.multi_label_classifier import SedemMultiLabelClassifier

__all__ = ["Sedem", "SedemClassifier", "SedemMultiLabelClassifier"]

# Imported at first use: they need torch, which takes seconds, and `sedem --help` does not.
_HOMES = {
    "Sedem": "sedem_stream.in_process",
    "SedemClassifier": "sedem_stream.classifier",
    "SedemMultiLabelClassifier": "sedem_stream.multi_label_classifier",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
