"""How fast one text or photo is answered, beside its pretrained network alone in eager torch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from sedem_client.values import as_batch
from sedem_stream.bench.speed.ratios import Ratio, seconds
from sedem_stream.features.stems import backbones
from sedem_stream.features.stems.languages import ENGLISH
from sedem_stream.features.stems.pretrained import INT8
from sedem_stream.learner import Learner, Settings, preset

PHOTO_STEMS = ("resnet18", "facebook/dinov2-small")
QUESTION = "how do I set up a direct deposit for account {}"
LABELS, SAMPLES = 10, 30
# Calls alternate in runs of this many, so that both meet the same machine, each with warm caches.
RUN = 5
# A network takes as long as many calls of the other parts, so it gets one for this many.
THINNING = 40


def of_text(device: torch.device, calls: int) -> Iterator[Ratio]:
    from sentence_transformers import SentenceTransformer

    texts = [QUESTION.format(number) for number in range(SAMPLES + 1)]
    encoder = SentenceTransformer(ENGLISH, device=str(device))
    eager: Callable[[], object] = partial(encoder.encode, texts[-1:], show_progress_bar=False)
    ours = _answering(preset(), texts, device)
    yield _compared(f"One text, {ENGLISH}", ours, eager, calls, target=2.4)


def of_photos(device: torch.device, calls: int) -> Iterator[Ratio]:
    photos = np.random.default_rng(0).integers(256, size=(SAMPLES + 1, 224, 224, 3), dtype=np.uint8)
    images = torch.from_numpy(photos[-1:]).permute(0, 3, 1, 2).contiguous().to(device) / 255
    for stem in PHOTO_STEMS:
        network = backbones.load(stem, backbones.locate(stem)).network.eval().to(device)
        eager = partial(_forward, network, images)
        for name in (stem, stem + INT8):
            ours = _answering(preset(stem=name), photos, device)
            yield _compared(f"One photo, {name}", ours, eager, calls, target=1.8)


def _answering(settings: Settings, samples: Any, device: torch.device) -> Callable[[], object]:
    """The last sample, by a model that has learned the others."""
    learner = Learner(settings, device)
    learner.learn(learner.accept(samples[:-1], np.arange(SAMPLES) % LABELS))
    snapshot = learner.snapshot()
    return lambda: snapshot.predict(as_batch(samples[-1:]))


@torch.inference_mode()
def _forward(network: torch.nn.Module, images: torch.Tensor) -> object:
    return network(images).cpu()


def _compared(
    what: str, ours: Callable[[], object], eager: Callable[[], object], calls: int, target: float
) -> Ratio:
    runs = max(calls // (THINNING * RUN), 1)
    times = [[[seconds(work) for _ in range(RUN)] for work in (ours, eager)] for _ in range(runs)]
    our_rate, eager_rate = 1 / np.median(times, axis=(0, 2))
    against = "Its network in eager torch"
    return Ratio(what, against, "calls/s", our_rate, eager_rate, at_least=target)
