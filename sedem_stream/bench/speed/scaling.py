"""What a stream costs a daemon, beside what its first tenth costs."""

from collections.abc import Iterator

from sedem_stream.bench.contenders import Contender
from sedem_stream.bench.measurement import Measurement
from sedem_stream.bench.rig import BATCH_SIZE, Rig
from sedem_stream.bench.scenarios.stress import random_labels
from sedem_stream.bench.trial import StreamOptions, Trial
from sedem_stream.learner import preset

# This share of the scenario `random-labels` is 200,000 vectors.
SCENARIO_SHARE = 0.4


def measure(rig: Rig) -> Iterator[Measurement]:
    options = StreamOptions(
        batch_size=BATCH_SIZE,
        fraction=SCENARIO_SHARE * rig.fraction,
        daemon=True,
        device=str(rig.device),
    )
    with Trial(Contender("default", preset()), options, seed=0) as trial:
        random_labels(trial)
    first_samples, first_speed = trial.traces["speed"][0]
    what = "A stream of random vectors"
    against = "Its first tenth"
    yield Measurement(
        what, "CPU s", trial.learning_seconds, against, first_samples / first_speed, at_most=11
    )
    yield Measurement(
        what, "peak MB", trial.figures["memory"], against, trial.figures["memory_first_tenth"]
    )
