"""The method and nothing else: no I/O, threads or gRPC. `pipeline.py` holds its steps, in order."""

from sedem_stream.learner.device import find_device
from sedem_stream.learner.learner import LabelledBatch, Learner
from sedem_stream.learner.settings import PRESETS, Settings, preset
from sedem_stream.learner.snapshot import Encoded, Snapshot
from sedem_stream.learner.stems.checking import check_stem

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
