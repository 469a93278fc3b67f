"""How fast, and how well, a class-ordered table is learned beside other online learners."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from river import forest, neighbors, preprocessing

from sedem_stream.bench.models.row_by_row import RowByRow
from sedem_stream.bench.speed.ratios import Ratio, seconds
from sedem_stream.bench.speed.rig import LARGE_BATCH, learn_in_process, split_stream
from sedem_stream.datasets import Dataset, Labels, Samples, as_batch, batches

KNN = "river's KNN"
# The peers answer slowly, so all are scored on this many test rows.
SCORED_ROWS = 1000

Peer = Callable[[Samples, Labels, Samples], tuple[float, Labels]]
"""Learns samples with labels, and returns the seconds that took and its answers to queries."""


def measure(data: Dataset, device: torch.device) -> Iterator[Ratio]:
    x, y = split_stream(data)
    queries, truths = data.x_test[:SCORED_ROWS], data.y_test[:SCORED_ROWS]
    learner, rate = learn_in_process(x, y, LARGE_BATCH, device)
    accuracy = 100 * np.mean(learner.snapshot().predict(as_batch(queries)).labels == truths)

    knn = preprocessing.StandardScaler() | neighbors.KNNClassifier()
    peers: dict[str, Peer] = {
        KNN: partial(_river, knn),
        "river's adaptive random forest": partial(_river, forest.ARFClassifier(seed=0)),
    }
    if find_spec("vowpalwabbit") and x.dtype != object:
        peers["Vowpal Wabbit --oaa"] = _vowpal_wabbit
    for name, peer in peers.items():
        took, answers = peer(x, y, queries)
        target = 5 if name == KNN else None
        yield Ratio("Learning in process", name, "rows/s", rate, len(y) / took, at_least=target)
        yield Ratio("Accuracy", name, "%", accuracy, 100 * np.mean(answers == truths))


def _river(classifier: Any, x: Samples, y: Labels, queries: Samples) -> tuple[float, Labels]:
    model = RowByRow(classifier)
    took = seconds(lambda: model.learn(batches(x, y, LARGE_BATCH)))
    return took, model.predict(as_batch(queries)).labels


def _vowpal_wabbit(x: Samples, y: Labels, queries: Samples) -> tuple[float, Labels]:
    def line(row: Samples) -> str:
        return "| " + " ".join(f"c{column}:{value}" for column, value in enumerate(row))

    names, classes = np.unique(y, return_inverse=True)
    model = import_module("vowpalwabbit").Workspace(oaa=len(names), quiet=True)
    lines = [f"{number + 1} {line(row)}" for number, row in zip(classes, x, strict=True)]
    took = seconds(lambda: [model.learn(each) for each in lines])
    return took, names[[model.predict(line(row)) - 1 for row in queries]]
