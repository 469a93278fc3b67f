"""Confidences and the `unknown` threshold, set from answers whose truth is known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.learner.routing import Routing
from sedem_stream.learner.state import stored

# A trial keeps the logits of its 16 likeliest labels. The rest, which add up when labels are many,
# fall into ever wider bands of rank, and the middle one stands for each band.
BAND_EDGES = torch.cat([torch.arange(16), torch.logspace(4, 12, 33, base=2).round().long()])
BAND_MIDDLES = (BAND_EDGES[:-1] + BAND_EDGES[1:]) // 2
# The grid of the fit, which has a weak pull towards 1 on both axes.
SHARPNESSES = torch.logspace(-4, 4, 49, base=2)
POWERS = (1.0, 0.8, 0.64, 0.5, 0.4)
# No answer is taken to be surer than this, so one mislabelled sample cannot set the sharpness.
CERTAINTY = 0.995


@stored
@dataclass(frozen=True)
class Trials:
    """Answers to samples that the model had not learned, oldest first."""

    truths: Tensor
    answers: Tensor
    logits: Tensor
    """`[rows, bands]`, best first."""
    novelty: Tensor
    answerable: Tensor
    """Whether the model knew the true label at all."""

    @classmethod
    def of(cls, routing: Routing, truths: Tensor, known: list[int]) -> Self:
        ranked = F.pad(routing.logits.sort(descending=True).values, (0, 1), value=-math.inf)
        logits = ranked[:, BAND_MIDDLES.clamp(max=len(known))]
        answerable = torch.isin(truths, truths.new_tensor(known))
        return cls(truths, routing.answers, logits, routing.novelty, answerable)

    @classmethod
    def joined(cls, parts: Sequence["Trials"]) -> Self:
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.truths)

    def __getitem__(self, rows: Tensor | slice) -> "Trials":
        return Trials(*(part[rows] for part in vars(self).values()))


@stored
@dataclass(frozen=True)
class Calibration:
    """Temperature scaling (Guo et al., 2017), on a power of each label's gap to the answer."""

    sharpness: float = 1.0
    power: float = 1.0
    """Below 1, it trusts narrow gaps more and wide ones less."""
    novelties: Tensor | None = None
    """Of samples of known labels, ascending."""

    @classmethod
    def fit(cls, trials: Trials) -> Self:
        if not len(trials):
            return cls()
        used = trials.logits.isfinite().any(0)
        gaps, right = trials.logits[:, used].abs(), trials.answers == trials.truths
        sharpnesses, widths = SHARPNESSES.to(gaps), BAND_EDGES.diff().to(gaps)[used]

        def merits(power: float) -> Tensor:
            # The answer's own gap is zero, so its probability is one over the sum.
            totals = (-sharpnesses[:, None, None] * gaps**power).exp_() @ widths
            confidences = totals.reciprocal().clamp(max=CERTAINTY)
            likelihoods = confidences.where(right, 1 - confidences).log().sum(1)
            return likelihoods - sharpnesses.log2().square() - math.log2(power) ** 2

        row, column = divmod(int(torch.stack(list(map(merits, POWERS))).argmax()), len(sharpnesses))
        return cls(float(sharpnesses[column]), POWERS[row], trials.novelty.sort().values)

    def probabilities(self, logits: Tensor) -> Tensor:
        return (-self.sharpness * logits.abs() ** self.power).softmax(1)

    def threshold(self, false_alarm_rate: float) -> float:
        """The novelty that this share of known labels' samples exceed."""
        if self.novelties is None:
            return math.inf
        rank = math.ceil((len(self.novelties) + 1) * (1 - false_alarm_rate))
        return float(self.novelties[min(rank, len(self.novelties)) - 1])
