"""The method and nothing else: no I/O, threads or gRPC. `mixture.py` holds its steps, in order."""

from sedem_stream.learner.device import find_device
from sedem_stream.learner.encoder import Encoded
from sedem_stream.learner.inputs import Inputs
from sedem_stream.learner.learner import Learner, Lesson
from sedem_stream.learner.settings import PRESETS, Settings, preset
from sedem_stream.learner.snapshot import Snapshot
from sedem_stream.learner.stems.images import check_stem

__all__ = [
    "PRESETS",
    "Encoded",
    "Inputs",
    "Learner",
    "Lesson",
    "Settings",
    "Snapshot",
    "check_stem",
    "find_device",
    "preset",
]
