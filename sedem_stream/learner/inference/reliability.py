"""How often confident answers are right, from answers to samples that were not learned."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sedem_stream.device import Floats, Ids, Mask


@dataclass(frozen=True)
class Reliability:
    confidences: Floats
    is_right: Mask
    weights: Floats
    """How much of the traffic each answer stands for; 1 on average."""

    @classmethod
    def of(cls, confidences: Floats, is_right: Mask, truths: Ids, counts: Floats) -> Self:
        """From a few samples of each label, which stand for the `counts` of its samples."""
        weights = counts[truths] / np.bincount(truths)[truths]
        return cls(confidences, is_right, weights / weights.mean())

    def __len__(self) -> int:
        return len(self.confidences)

    def after(self, earlier: "Reliability | None", most: int) -> "Reliability":
        parts = (vars(each).values() for each in (earlier, self) if each)
        return Reliability(*(np.concatenate(each)[-most:] for each in zip(*parts, strict=True)))

    def threshold(self, accuracy: float) -> tuple[float, float] | None:
        """The least confidence at which answers reach `accuracy`, and the share that have it.

        One more mistake is assumed, as in conformal risk control (Angelopoulos et al., 2022), so
        that a few lucky answers promise nothing.
        """
        order = (-self.confidences).argsort(stable=True)
        confidences, answered = self.confidences[order], self.weights[order].cumsum()
        is_enough = (self.weights * self.is_right)[order].cumsum() >= accuracy * (answered + 1)
        ends_a_tie = np.append(confidences[1:] < confidences[:-1], True)
        if not len(places := np.flatnonzero(is_enough & ends_a_tie)):
            return None
        return float(confidences[places[-1]]), float(answered[places[-1]] / answered[-1])
