"""The method and nothing else: no files, threads or gRPC.

A writer enters at `Learner`, and a reader at `Snapshot`. To follow learning, read `Pipeline._step`
in `pipeline.py`. To follow an answer, read `Ensemble.answer` in `inference/ensemble.py`.
"""

from sedem_stream.device import find_device
from sedem_stream.features.stems.checking import check_stem
from sedem_stream.learner.learner import Learner
from sedem_stream.learner.snapshot import Encoded, Snapshot
from sedem_stream.learner.stream.admission import LabelledBatch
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
