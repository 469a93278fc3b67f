"""What a row costs when it is predicted and then learned through river, beside river's forest."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from river import base, forest

from sedem_stream import SedemClassifier
from sedem_stream.bench.speed.ratios import Ratio, seconds
from sedem_stream.datasets import Dataset

FOREST = "river's adaptive random forest"
# The models take turns of this many rows, so that both meet the same machine.
RUN = 250

Stream = list[tuple[dict[Any, Any], Any]]


def measure(data: Dataset, device: torch.device) -> Iterator[Ratio]:
    """From the stream's first row on, under the default prior and under `recent`."""
    rows = [x if isinstance(x, dict) else dict(enumerate(x.tolist())) for x in data.x_train]
    stream = list(zip(rows, data.y_train.tolist(), strict=True))
    categories = {name for row in rows for name, cell in row.items() if isinstance(cell, str)}
    peer = forest.ARFClassifier(seed=0, nominal_attributes=sorted(categories) or None)
    ours = {prior: SedemClassifier(device=str(device), prior=prior) for prior in ("auto", "recent")}

    took = dict.fromkeys(models := {FOREST: peer, **ours}, 0.0)
    for start in range(0, len(stream), RUN):
        for name, model in models.items():
            took[name] += seconds(partial(_test_then_train, model, stream[start : start + RUN]))
    for prior in ours:
        costs = (1000 * took[name] / len(stream) for name in (prior, FOREST))
        yield Ratio(f"Row by row, {data.name}, prior={prior}", FOREST, "ms a row", *costs)


def _test_then_train(model: base.Classifier, stream: Stream) -> None:
    for x, y in stream:
        model.predict_one(x)
        model.learn_one(x, y)
