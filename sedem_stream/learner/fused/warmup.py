"""Having the kernels ready before a caller waits for them.

To fill the cache on disk ahead of time: `python -m sedem_stream.learner.fused.warmup`.
"""

import numpy as np
import torch

from sedem_stream.learner import Learner, Settings

_TINY = Settings(prior="recent", fourier_features=2, wide_vector=2, hidden_units=1, warmup=1)
# A sample for each stem.
_SHAPES = (1, 1), (1, 2), (1, 16, 16)


def warm_up(device: torch.device) -> None:
    """The first time after an install, this compiles them, which takes about 40 seconds."""
    for shape in _SHAPES if device.type == "cpu" else ():
        learner, sample = Learner(_TINY), np.ones(shape)
        learner.learn(learner.accept(sample, [0]))
        learner.snapshot().predict(sample)


if __name__ == "__main__":
    warm_up(torch.device("cpu"))
