"""What a row costs when it is predicted and then learned through river, beside river's forest."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import torch
from river import base, forest

from sedem_stream import SedemClassifier
from sedem_stream.bench.speed.ratios import Ratio, seconds
from sedem_stream.bench.speed.rig import named_rows
from sedem_stream.datasets import Dataset

FOREST = "river's adaptive random forest"
# The models take turns of this many rows, so that both meet the same machine.
RUN = 250
# On numbers alone the forest runs in compiled code, and is about ten times as fast.
MIXED_TARGET, NUMERIC_TARGET = 2, 8

Stream = list[tuple[dict[Any, Any], Any]]


def measure(data: Dataset, device: torch.device, prior: str = "auto") -> Iterator[Ratio]:
    """Time the stream from its first row on, with every step and fit that falls due."""
    rows = named_rows(data.x_train)
    categories = {name for row in rows for name, cell in row.items() if isinstance(cell, str)}
    rows = [_as_the_forest_needs(row, categories) for row in rows]
    stream = list(zip(rows, data.y_train.tolist(), strict=True))
    peer = forest.ARFClassifier(seed=0, nominal_attributes=sorted(categories) or None)
    ours = SedemClassifier(device=str(device), prior=prior)
    # Importing is left out for both, and a model imports LightGBM only when it first needs it.
    import_module("lightgbm")

    took = np.zeros(2)
    for start in range(0, len(stream), RUN):
        run = stream[start : start + RUN]
        took += [seconds(partial(_test_then_train, model, run)) for model in (ours, peer)]
    costs = 1000 * took / len(stream)
    what = f"Predict, then learn, {data.name}"
    if prior == "auto":
        target = MIXED_TARGET if categories else NUMERIC_TARGET
        yield Ratio(what, FOREST, "ms a row", costs[0], costs[1], at_most=target)
    else:
        yield Ratio(f"{what}, prior={prior}", FOREST, "ms a row", *costs)


def _as_the_forest_needs(row: dict[str, Any], categories: set[str]) -> dict[str, Any]:
    """Leave gaps out, and spell the numbers among categories, since the forest sorts those."""
    filled = {name: cell for name, cell in row.items() if cell is not None}
    return filled | {name: str(filled[name]) for name in categories & filled.keys()}


def _test_then_train(model: base.Classifier, stream: Stream) -> None:
    for x, y in stream:
        model.predict_one(x)
        model.learn_one(x, y)
