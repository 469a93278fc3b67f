"""A classifier that learns from an endless labelled stream and serves while it learns."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sedem_stream.classifier import SedemClassifier, SedemMultiLabelClassifier
    from sedem_stream.in_process import Sedem

__all__ = ["Sedem", "SedemClassifier", "SedemMultiLabelClassifier"]

# These are imported at first use, since they need torch and `sedem --help` should not wait for it.
_HOMES = {
    "Sedem": "sedem_stream.in_process",
    "SedemClassifier": "sedem_stream.classifier",
    "SedemMultiLabelClassifier": "sedem_stream.classifier",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
