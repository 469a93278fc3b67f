"""The client of the sedem-stream daemon."""

from sedem_client.async_client import AsyncClient
from sedem_client.batch import Text
from sedem_client.calls import StreamBatch
from sedem_client.cascade import AsyncCascade, Cascade
from sedem_client.client import Client
from sedem_client.connection import TLS
from sedem_client.consulting import Answers
from sedem_client.errors import SedemError
from sedem_client.results import (
    AccuracyPoint,
    CascadeStatus,
    CheckpointInfo,
    Confusion,
    Event,
    Expert,
    HistoryStatus,
    Label,
    ModelInfo,
    Prediction,
    Reason,
    Receipt,
    Sample,
    Similar,
    SourceInfo,
    Span,
    Status,
)

__all__ = [
    "TLS",
    "AccuracyPoint",
    "Answers",
    "AsyncCascade",
    "AsyncClient",
    "Cascade",
    "CascadeStatus",
    "CheckpointInfo",
    "Client",
    "Confusion",
    "Event",
    "Expert",
    "HistoryStatus",
    "Label",
    "ModelInfo",
    "Prediction",
    "Reason",
    "Receipt",
    "Sample",
    "SedemError",
    "Similar",
    "SourceInfo",
    "Span",
    "Status",
    "StreamBatch",
    "Text",
]
