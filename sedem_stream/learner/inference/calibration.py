"""Confidences and the `unknown` threshold, set from answers whose truth is known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from sedem_stream.device import Floats, Ids, Mask
from sedem_stream.learner.inference.reliability import Reliability

# A trial keeps the logits of its 16 likeliest labels. The rest, which add up when labels are many,
# fall into ever wider bands of rank, and the middle one stands for each band.
BAND_EDGES = np.concatenate([np.arange(16), np.logspace(4, 12, 33, base=2).round().astype(int)])
BAND_MIDDLES = (BAND_EDGES[:-1] + BAND_EDGES[1:]) // 2
# The grid of the fit, which has a weak pull towards 1 on both axes.
SHARPNESSES = np.logspace(-4, 4, 49, base=2, dtype=np.float32)
POWERS = (1.0, 0.8, 0.64, 0.5, 0.4)
# No answer is taken to be surer than this, so one mislabelled sample cannot set the sharpness.
CERTAINTY = 0.995
# Odds longer than this many nats would be subnormal floats, which are slow.
HOPELESS = 70.0
# Keeps a logit finite.
FURTHEST = 1e6


@dataclass(frozen=True)
class Trials:
    """Answers to samples that the model had not learned, oldest first."""

    truths: Ids
    answers: Ids
    logits: Floats
    """`[rows, bands]`, best first."""
    novelty: Floats
    answerable: Mask
    """Whether the model knew the true label at all."""
    served: Ids
    """The answers once the other sources and the prior have had their say."""

    @classmethod
    def of(cls, logits: Floats, novelty: Floats, truths: Ids, known: Ids) -> Self:
        """From `logits[row, label]`, for the `known` labels."""
        bands = np.full((len(truths), len(BAND_MIDDLES)), -np.inf, np.float32)
        ranks = BAND_MIDDLES[: BAND_MIDDLES.searchsorted(len(known))]
        bands[:, : len(ranks)] = np.sort(logits)[:, -1 - ranks]
        answers = known[logits.argmax(1)]
        return cls(truths, answers, bands, novelty, np.isin(truths, known), answers)

    @classmethod
    def joined(cls, parts: Sequence["Trials"]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.truths)

    def __getitem__(self, rows: Mask | slice) -> "Trials":
        return Trials(*(part[rows] for part in vars(self).values()))


@dataclass(frozen=True)
class Calibration:
    """Temperature scaling (Guo et al., 2017), on a power of each label's gap to the answer."""

    sharpness: float = 1.0
    power: float = 1.0
    """Below 1, it trusts narrow gaps more and wide ones less."""
    novelties: Floats | None = None
    """Of samples of known labels, ascending."""
    weights: Floats = field(default_factory=lambda: np.zeros(0))
    """Of the ensemble's sources, if the model has a memory."""
    recent_weights: Floats = field(default_factory=lambda: np.zeros(0))
    """The same under the prior `recent`."""
    reliability: Reliability | None = None
    """Of the answers that it was fitted on."""
    fields: tuple["Calibration", ...] = ()
    """If samples have several fields, that of each one's own logits."""

    @classmethod
    def fit(cls, trials: Trials) -> Self:
        if not len(trials):
            return cls()
        used = np.isfinite(trials.logits).any(0)
        gaps, right = np.abs(trials.logits[:, used]), trials.answers == trials.truths
        widths = np.diff(BAND_EDGES)[used].astype(np.float32)

        def merits(power: float) -> Floats:
            # The answer's own gap is zero, so its probability is one over the sum.
            totals = _odds(SHARPNESSES[:, None, None] * gaps**power) @ widths
            confidences = np.minimum(1 / totals, CERTAINTY)
            likelihoods = np.log(np.where(right, confidences, 1 - confidences)).sum(1)
            return likelihoods - np.square(np.log2(SHARPNESSES)) - math.log2(power) ** 2

        row, column = divmod(int(np.argmax(list(map(merits, POWERS)))), len(SHARPNESSES))
        return cls(float(SHARPNESSES[column]), POWERS[row], np.sort(trials.novelty))

    def logits(self, routed: Floats) -> Floats:
        return -np.minimum(self.sharpness * np.abs(routed) ** self.power, FURTHEST)

    def of_field(self, place: int) -> "Calibration":
        return self.fields[place] if self.fields else Calibration()

    def threshold(self, false_alarm_rate: float) -> float:
        """The novelty that this share of known labels' samples exceed."""
        if self.novelties is None:
            return math.inf
        rank = math.ceil((len(self.novelties) + 1) * (1 - false_alarm_rate))
        return float(self.novelties[min(rank, len(self.novelties)) - 1])


def softmax(logits: Floats) -> Floats:
    odds = _odds(logits.max(1, keepdims=True) - logits)
    return odds / odds.sum(1, keepdims=True)


def _odds(nats_behind: Floats) -> Floats:
    return np.exp(-np.minimum(nats_behind, HOPELESS))
