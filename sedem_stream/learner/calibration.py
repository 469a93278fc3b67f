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

# Labels beyond the likeliest few hold too little probability to move the fit.
TOP_LABELS = 16
# The sharpness is searched over these powers of two, under a weak pull towards 1.
EXPONENTS = torch.linspace(-4, 4, 65)
# No answer is taken to be surer than this, so one mislabelled sample cannot set the sharpness.
CERTAINTY = 0.995


@stored
@dataclass(frozen=True)
class Trials:
    """Answers to samples that the model had not learned, oldest first."""

    truths: Tensor
    answers: Tensor
    logits: Tensor
    """`[rows, TOP_LABELS]`, best first."""
    novelty: Tensor
    answerable: Tensor
    """Whether the model knew the true label at all."""

    @classmethod
    def of(cls, routing: Routing, truths: Tensor, known: list[int]) -> Self:
        logits = F.pad(routing.logits, (0, TOP_LABELS), value=-math.inf).topk(TOP_LABELS).values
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
    sharpness: float = 1.0
    """Multiplies the logits: an inverse temperature (Guo et al., 2017)."""
    novelties: Tensor | None = None
    """Of samples of known labels, ascending."""

    @classmethod
    def fit(cls, trials: Trials) -> Self:
        if not len(trials):
            return cls()
        exponents = EXPONENTS.to(trials.logits.device)
        confidences = (2 ** exponents[:, None, None] * trials.logits).softmax(2)[..., 0]
        confidences = confidences.clamp(max=CERTAINTY)
        likelihoods = confidences.where(trials.answers == trials.truths, 1 - confidences)
        best = (likelihoods.log().sum(1) - exponents.square()).argmax()
        return cls(float(2 ** exponents[best]), trials.novelty.sort().values)

    def threshold(self, false_alarm_rate: float) -> float:
        """The novelty that this share of known labels' samples exceed."""
        if self.novelties is None:
            return math.inf
        rank = math.ceil((len(self.novelties) + 1) * (1 - false_alarm_rate))
        return float(self.novelties[min(rank, len(self.novelties)) - 1])
