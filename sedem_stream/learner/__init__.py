"""The method and nothing else: no I/O, threads or gRPC. `pipeline.py` holds its steps, in order."""

from sedem_stream.device import find_device
from sedem_stream.features.stems.checking import check_stem
from sedem_stream.learner.learner import LabelledBatch, Learner
from sedem_stream.learner.snapshot import Encoded, Snapshot
from sedem_stream.settings import PRESETS, Settings, preset

__all__ = [
    "PRESETS",
    "Encoded",
    "LabelledBatch",
    "Learner",
    "Settings",
    "Snapshot",
    "check_stem",
    "find_device",
    "preset",
]
