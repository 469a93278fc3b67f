"""How fast one text or photo is answered, beside its pretrained network alone in eager torch."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import torch

from sedem_client.values import as_batch
from sedem_stream.bench.measurement import Measurement, wall_seconds
from sedem_stream.bench.rig import Rig
from sedem_stream.features.stems import backbones
from sedem_stream.features.stems.pretrained import INT8
from sedem_stream.learner import Learner, Settings, preset

QUESTION = "how do I set up a direct deposit for account {}"
PHOTO_SHAPE = (224, 224, 3)
LABELS = 10
LEARNED_SAMPLES = 30
TURNS = 10
# The two sides take turns of several calls, so that each runs with warm caches.
CALLS_PER_TURN = 5

Call = Callable[[], object]


def measure_text(rig: Rig, stem: str) -> Iterator[Measurement]:
    from sentence_transformers import SentenceTransformer

    texts = [QUESTION.format(number) for number in range(LEARNED_SAMPLES + 1)]
    encoder = SentenceTransformer(stem, device=str(rig.device))
    eager: Call = partial(encoder.encode, texts[-1:], show_progress_bar=False)
    ours = _prediction_of_last(rig, preset(text_stem=stem), texts)
    yield _compare(rig, f"One text, {stem}", ours, eager, target=2.4)


def measure_photos(rig: Rig, stems: Sequence[str]) -> Iterator[Measurement]:
    shape = (LEARNED_SAMPLES + 1, *PHOTO_SHAPE)
    photos = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    pixels = torch.from_numpy(photos[-1:]).permute(0, 3, 1, 2).contiguous().to(rig.device) / 255
    for stem in stems:
        network = backbones.load(stem, backbones.locate(stem)).network.eval().to(rig.device)
        eager = partial(_forward, network, pixels)
        for variant in (stem, stem + INT8):
            ours = _prediction_of_last(rig, preset(stem=variant), photos)
            yield _compare(rig, f"One photo, {variant}", ours, eager, target=1.8)


def _prediction_of_last(rig: Rig, settings: Settings, samples: Any) -> Call:
    """Teach a model all the samples but the last, and return a call that predicts that one."""
    learner = Learner(settings, rig.device)
    learner.learn(learner.accept(samples[:-1], np.arange(LEARNED_SAMPLES) % LABELS))
    snapshot = learner.snapshot()
    return lambda: snapshot.predict(as_batch(samples[-1:]))


@torch.inference_mode()
def _forward(network: torch.nn.Module, pixels: torch.Tensor) -> object:
    return network(pixels).cpu()


def _compare(rig: Rig, what: str, ours: Call, eager: Call, target: float) -> Measurement:
    our_seconds = []
    eager_seconds = []
    for _ in range(rig.scaled(TURNS)):
        our_seconds += [wall_seconds(ours) for _ in range(CALLS_PER_TURN)]
        eager_seconds += [wall_seconds(eager) for _ in range(CALLS_PER_TURN)]
    return Measurement(
        what,
        "calls/s",
        1 / median(our_seconds),
        "Its network in eager torch",
        1 / median(eager_seconds),
        at_least=target,
    )
