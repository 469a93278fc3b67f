"""How fast images are learned."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from sedem_stream.bench.speed.ratios import Ratio
from sedem_stream.bench.speed.references import peak_flops, replay_rate
from sedem_stream.bench.speed.rig import (
    LARGE_BATCH,
    SMALL_BATCH,
    learn_in_process,
    learn_over_grpc,
    split_stream,
)
from sedem_stream.datasets import Dataset, Labels, Samples, batches
from sedem_stream.learner import Learner

COUNTED_SAMPLES = 1024
REPLAY_IMAGES = 1000


def measure(data: Dataset, device: torch.device) -> Iterator[Ratio]:
    x, y = split_stream(data)
    for batch, target in ((SMALL_BATCH, 0.5), (LARGE_BATCH, 0.75)):
        learner, in_process = learn_in_process(x, y, batch, device)
        served = learn_over_grpc(x, y, batch, device)
        what = f"Over gRPC, batches of {batch}"
        yield Ratio(what, "In process", "images/s", served, in_process, at_least=target)

    achieved = served * _flops_per_sample(learner, x[-COUNTED_SAMPLES:], y[-COUNTED_SAMPLES:])
    yield Ratio(what, "One large product", "GFLOP/s", achieved / 1e9, peak_flops(device) / 1e9)


def beside_replay(data: Dataset, device: torch.device) -> Iterator[Ratio]:
    x, y = split_stream(data)
    pixels = np.stack([np.atleast_3d(image) for image in x[:REPLAY_IMAGES]])
    images = torch.tensor(pixels, device=device).movedim(3, 1).contiguous() / 255
    labels = torch.tensor(np.unique(y, return_inverse=True)[1][:REPLAY_IMAGES], device=device)
    # Once before and once after, so that a machine whose speed drifts favours neither.
    before = replay_rate(images, labels)
    served = learn_over_grpc(x, y, LARGE_BATCH, device)
    replay = (before + replay_rate(images, labels)) / 2
    what = f"Split {data.name} over gRPC"
    yield Ratio(what, "Replay on a slim ResNet-18", "images/s", served, replay, at_least=20)


def _flops_per_sample(learner: Learner, x: Samples, y: Labels) -> float:
    """In products and triangular solves, at the stream's end. Factorisations are left out."""

    def solve(factor: torch.Size, rows: torch.Size, **_: object) -> int:
        return rows.numel() * factor[0]

    def accumulate(total: torch.Size, left: torch.Size, _: torch.Size, **__: object) -> int:
        return 2 * total.numel() * left[1]

    aten = torch.ops.aten
    formulas = {aten.linalg_solve_triangular: solve, aten.addmm_: accumulate}
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        for samples, labels in batches(x, y, LARGE_BATCH):
            learner.learn(learner.accept(samples, labels))
    return float(counter.get_total_flops() / len(y))
