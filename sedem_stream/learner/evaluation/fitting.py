"""Fitting a calibration to samples that are answered as if they had not been learned."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Floats, Ids, chunk_size, take
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.inference.calibration import Calibration, Trials, softmax
from sedem_stream.learner.inference.ensemble import Ensemble
from sedem_stream.learner.inference.fields import LeftOut
from sedem_stream.learner.inference.reliability import Reliability
from sedem_stream.learner.inference.router import Routing
from sedem_stream.learner.inference.weighting import LabelledEvidence, Weighting

# Samples, and samples times components, routed at a time: they bound the working memory.
CHUNK, CHUNK_SCORES = 256, 1 << 19
# The most samples, and samples times labels, on which the sources' weights are fitted.
WEIGHED_SAMPLES, WEIGHED_SCORES = 768, 1 << 20
# Leaving out one of fewer samples hurts some sources more than others, so a label with fewer has
# a say only in the scale of each field's weights.
AMPLE = 16
SCALE_DEVIATION = 0.5
# A few unlike samples of each label, left out in turn, would have it turn every answer around.
LEAST_SCALE = 0.1


@dataclass(frozen=True)
class Cases:
    """Samples whose component is known."""

    features: Tensor
    components: Ids
    ordinals: Ids | None = None
    """If the model has learned them, how many of its component's samples came before each."""

    @classmethod
    def of(cls, held: dict[int, Tensor], *, are_learned: bool) -> "Cases | None":
        if not any(sizes := [len(rows) for rows in held.values()]):
            return None
        ordinals = np.concatenate(list(map(np.arange, sizes))) if are_learned else None
        return Cases(torch.cat(list(held.values())), np.repeat(list(held), sizes), ordinals)

    def __len__(self) -> int:
        return len(self.components)

    def __getitem__(self, rows: Ids) -> "Cases":
        ordinals = None if self.ordinals is None else self.ordinals[rows]
        return Cases(take(self.features, rows), self.components[rows], ordinals)

    @property
    def left_out(self) -> LeftOut | None:
        return None if self.ordinals is None else LeftOut(self.components, self.ordinals)

    def routed(self, ensemble: Ensemble) -> Iterator[tuple["Cases", Routing]]:
        """In chunks. A learned sample is left out of its component, unless it is all of it."""
        router, rows = ensemble.router, np.arange(len(self))
        gaussians = router.scorer.gaussians
        if self.ordinals is not None and gaussians:
            rows = rows[gaussians.centres.counts[self.components] > 1]
        size = chunk_size(
            min(CHUNK, CHUNK_SCORES // len(router.table.labels) + 1), self.features.device
        )
        for start in range(0, len(rows), size):
            chunk = self[rows[start : start + size]]
            scores = router.score(samples := Activations(chunk.features))
            if chunk.ordinals is not None and gaussians:
                scores = gaussians.leaving_out(scores, chunk.components, chunk.ordinals)
            # The blend's evidence is most of a routing's size, and only arrivals need it.
            yield chunk, replace(router.route(samples, scores), evidence=np.zeros(0))


Routed = list[tuple[Cases, Routing]]


def trials_of(routed: Routed, ensemble: Ensemble) -> list[Trials]:
    table = ensemble.router.table
    return [
        Trials.of(routing.logits, routing.novelty, table.labels[cases.components], table.known)
        for cases, routing in routed
    ]


def fit_temperature(
    routed: Routed, more: list[Trials], ensemble: Ensemble, earlier: Calibration
) -> Calibration:
    """`earlier`, with the routed expert's temperature and novelties fitted anew."""
    trials = trials_of(routed, ensemble) + more
    fitted = Calibration.fit(Trials.joined(trials)) if trials else Calibration()
    return replace(
        earlier, sharpness=fitted.sharpness, power=fitted.power, novelties=fitted.novelties
    )


def fit_calibration(
    routed: Routed, more: list[Trials], ensemble: Ensemble, weighting: Weighting | None
) -> Calibration:
    """First the routed expert's temperature, with `more` trials; then the sources' weights."""
    calibration = fit_temperature(routed, more, ensemble, Calibration())
    if not routed or len(ensemble.router.table.known) < 2:
        return replace(calibration, weights=weighting.weights) if weighting else calibration
    if weighting is None:
        table = ensemble.router.table
        labels = np.concatenate([table.labels[cases.components] for cases, _ in routed])
        logits = calibration.logits(np.concatenate([routing.logits for _, routing in routed]))
        return _checked(calibration, logits, table.known.searchsorted(labels), ensemble)
    if ensemble.field_count:
        calibration = replace(calibration, fields=_field_calibrations(routed, ensemble))
    evidence, truths = _evidence(routed, ensemble, calibration)
    is_ample, weights = ensemble.counts[truths] >= AMPLE, weighting.weights
    if is_ample.any():
        weights = weighting.refined(LabelledEvidence.of(evidence[is_ample], truths[is_ample], 0.5))
    if is_ample.mean() < 0.5:
        groups = ensemble.source_groups
        summed = evidence @ (weights[:, None] * groups).astype(np.float32)
        scales = Weighting.prior([1.0] * groups.shape[1], [SCALE_DEVIATION] * groups.shape[1])
        factors = scales.refined(LabelledEvidence.of(summed, truths, 0.5))
        weights = weights * (groups @ factors.clip(LEAST_SCALE))
    return _checked(replace(calibration, weights=weights), evidence @ weights, truths, ensemble)


def _field_calibrations(routed: Routed, ensemble: Ensemble) -> tuple[Calibration, ...]:
    """A field that says nothing of the labels gets so high a temperature that it has no say."""
    table, by_chunk = ensemble.router.table, []
    for cases, _ in routed:
        truths, samples = table.labels[cases.components], Activations(cases.features)
        by_chunk.append(
            [
                Trials.of(logits, np.zeros(len(rows)), truths[rows], table.known)
                for rows, _, logits in ensemble.field_answers(samples, cases.left_out)
            ]
        )
    fitted = (Calibration.fit(Trials.joined(trials)) for trials in zip(*by_chunk, strict=True))
    return tuple(Calibration(each.sharpness, each.power) for each in fitted)


def _checked(fitted: Calibration, logits: Floats, truths: Ids, ensemble: Ensemble) -> Calibration:
    confidences, is_right = softmax(logits).max(1), logits.argmax(1) == truths
    return replace(
        fitted, reliability=Reliability.of(confidences, is_right, truths, ensemble.counts)
    )


def _evidence(routed: Routed, ensemble: Ensemble, calibration: Calibration) -> tuple[Floats, Ids]:
    table = ensemble.router.table
    most = min(WEIGHED_SAMPLES, WEIGHED_SCORES // len(table.known))
    stride = math.ceil(sum(len(cases) for cases, _ in routed) / most)
    evidence, truths = [], []
    for cases, routing in routed:
        cases, logits = cases[np.arange(0, len(cases), stride)], routing.logits[::stride]
        samples, is_kept = Activations(cases.features), cases.ordinals is not None
        logits = calibration.logits(logits)
        evidence.append(
            ensemble.evidence(
                samples, logits, calibration, is_kept=is_kept, left_out=cases.left_out
            )
        )
        truths.append(table.known.searchsorted(table.labels[cases.components]))
    return np.concatenate(evidence), np.concatenate(truths)
