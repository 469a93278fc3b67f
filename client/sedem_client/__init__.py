"""The client of the sedem-stream daemon."""

from sedem_client.async_client import AsyncClient
from sedem_client.client import Client
from sedem_client.connection import TLS
from sedem_client.errors import SedemError
from sedem_client.results import (
    CheckpointInfo,
    Event,
    Expert,
    Label,
    ModelInfo,
    Prediction,
    Receipt,
    Status,
)

__all__ = [
    "TLS",
    "AsyncClient",
    "CheckpointInfo",
    "Client",
    "Event",
    "Expert",
    "Label",
    "ModelInfo",
    "Prediction",
    "Receipt",
    "SedemError",
    "Status",
]
