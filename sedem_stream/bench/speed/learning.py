"""How fast batches are learned: images through gRPC, and a table beside river's learners."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from river import forest, neighbors, preprocessing

from sedem_stream.bench.measurement import Measurement, wall_seconds
from sedem_stream.bench.models.in_process import InProcess
from sedem_stream.bench.models.model import Model
from sedem_stream.bench.models.row_by_row import RowByRow
from sedem_stream.bench.rig import BATCH_SIZE, Rig, in_label_order
from sedem_stream.bench.scoring import accuracy
from sedem_stream.bench.speed.replay import replay_rate
from sedem_stream.datasets import Dataset, Labels, Samples, batches
from sedem_stream.learner import Learner, preset

SMALL_BATCH_SIZE = 10
REPLAY_IMAGES = 1000
REPLAY_STEPS = 40
# river's learners answer slowly, so every model is scored on only this many test rows.
SCORED_ROWS = 1000


def beside_in_process(rig: Rig, images: Dataset) -> Iterator[Measurement]:
    x, y = in_label_order(images)
    for batch_size, target in ((SMALL_BATCH_SIZE, 0.5), (BATCH_SIZE, 0.75)):
        in_process = _rate(InProcess(Learner(preset(), rig.device)), x, y, batch_size)
        served = _rate_over_grpc(rig, x, y, batch_size)
        what = f"Over gRPC, batches of {batch_size}"
        yield Measurement(what, "images/s", served, "In process", in_process, at_least=target)


def beside_replay(rig: Rig, images: Dataset) -> Iterator[Measurement]:
    x, y = in_label_order(images)
    channels_last = np.stack([np.atleast_3d(image) for image in x[:REPLAY_IMAGES]])
    pixels = torch.tensor(channels_last, device=rig.device).movedim(3, 1).contiguous() / 255
    label_ids = np.unique_inverse(y).inverse_indices[:REPLAY_IMAGES]
    measure_replay = partial(
        replay_rate, pixels, torch.tensor(label_ids, device=rig.device), rig.scaled(REPLAY_STEPS)
    )

    before = measure_replay()
    served = _rate_over_grpc(rig, x, y, BATCH_SIZE)
    after = measure_replay()
    yield Measurement(
        f"Split {images.name} over gRPC",
        "images/s",
        served,
        "Replay on a slim ResNet-18",
        (before + after) / 2,
        at_least=20,
    )


def beside_river(rig: Rig, table: Dataset) -> Iterator[Measurement]:
    x, y = in_label_order(table)
    scored = table.x_test[:SCORED_ROWS], table.y_test[:SCORED_ROWS]
    ours = InProcess(Learner(preset(), rig.device))
    our_rate = _rate(ours, x, y, BATCH_SIZE)
    our_accuracy = accuracy(ours, *scored)

    knn = RowByRow(preprocessing.StandardScaler() | neighbors.KNNClassifier())
    random_forest = RowByRow(forest.ARFClassifier(seed=0))
    peers = [("river's KNN", knn, 5), ("river's adaptive random forest", random_forest, None)]
    for name, peer, target in peers:
        rate = _rate(peer, x, y, BATCH_SIZE)
        yield Measurement("Learning in process", "rows/s", our_rate, name, rate, at_least=target)
        yield Measurement("Accuracy", "%", our_accuracy, name, accuracy(peer, *scored))


def _rate(model: Model, x: Samples, y: Labels, batch_size: int) -> float:
    """Return the samples that a model learns in a second."""
    return len(y) / wall_seconds(lambda: model.learn(batches(x, y, batch_size)))


def _rate_over_grpc(rig: Rig, x: Samples, y: Labels, batch_size: int) -> float:
    """Return the samples that a new daemon learns in a second, up to its last acknowledgement."""
    with rig.daemon() as daemon:
        client = daemon.new_client()
        return len(y) / wall_seconds(lambda: client.learn_stream(batches(x, y, batch_size)))
