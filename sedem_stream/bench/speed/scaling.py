"""What ten times the stream, and ten times the labels, cost a daemon."""

from collections.abc import Callable, Iterator
from functools import partial

import torch

from sedem_stream.bench.models.served import Served
from sedem_stream.bench.scenarios import strain
from sedem_stream.bench.speed.ratios import Ratio
from sedem_stream.bench.speed.rig import LARGE_BATCH
from sedem_stream.bench.trial import Protocol, Trial
from sedem_stream.learner import preset

# A share of the random-labels scenario: 200,000 vectors.
STREAM_SHARE = 0.4
TENTH = "The first tenth"


def measure(device: torch.device, fraction: float) -> Iterator[Ratio]:
    stream = _run(strain.random_labels, STREAM_SHARE * fraction, device)
    samples, speed = stream.traces["speed"][0]
    what, figures = "A stream of random vectors", stream.figures
    yield Ratio(what, TENTH, "CPU s", stream.learning_seconds, samples / speed, at_most=11)
    yield Ratio(what, TENTH, "peak MB", figures["memory"], figures["memory_first_tenth"])

    what, figures = "Many labels", _run(strain.many_labels, fraction, device).figures
    yield Ratio(what, TENTH, "peak MB", figures["memory"], figures["memory_first_tenth"])
    times = figures["prediction_ms"], figures["prediction_ms_first_tenth"]
    yield Ratio(what, TENTH, "ms a prediction", *times)


def _run(scenario: Callable[[Trial], None], fraction: float, device: torch.device) -> Trial:
    protocol = Protocol(batch_size=LARGE_BATCH, fraction=fraction, daemon=True)
    trial = Trial(protocol, seed=0, build=partial(Served, preset(), str(device)))
    with trial.models:
        scenario(trial)
    return trial
