"""What has happened to a label, judged by where the mean of its latest samples lies."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import Ids, Mask, take
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.selectors import Scores
from sedem_stream.learner.selectors.decoders import Decoders

# A squared shift counts if it is this many standard errors,
SIGNIFICANT = 5.0
# this share of the squared distance to the nearest rival,
MATERIAL = 0.2
# and this many times the usual one: in a time series or a video, neighbours always shift together.
UNUSUAL = 10.0
# Samples are another label's look if this share of them land in other labels' components,
LANDED = 1 / 3
# and their squared shift from those is below this share of their shift from their own.
CLOSE_FIT = 0.25


@dataclass(frozen=True)
class Diagnosis:
    """A label's latest samples, against the model."""

    label: int
    features: Tensor
    table: ComponentTable
    decoders: Decoders

    def has_moved(self, usual_shift: float) -> bool:
        if self._own is None:
            return True
        shift, error = self._shift(np.arange(len(self._own)), self._own)
        if shift < max(SIGNIFICANT * error, UNUSUAL * usual_shift):
            return False
        # Whitening may already have absorbed the shift, so the raw features get a say too.
        means, own = self.decoders.centres.means, commonest(self._own)
        views = (self._scores.whitened, means), (self.features, self.decoders.unwhiten(means))
        return any(
            _mean_shift(rows - take(centres, self._own))[0]
            >= MATERIAL * _spacing(centres, own, self._rivals)
            for rows, centres in views
        )

    def captors(self, usual_shift: float) -> Ids | None:
        """If the samples look just like other labels', the component of each that landed in one."""
        winners = self._scores.elbos.argmax(1)
        landed = np.flatnonzero(self._rivals[winners])
        if len(landed) < LANDED * len(winners):
            return None
        captors = winners[landed]
        means = self.decoders.centres.means
        shift, error = self._shift(landed, captors)
        if self._own is None:
            captor = commonest(captors)
            others = self._rivals & (np.arange(len(self._rivals)) != captor)
            return captors if shift < CLOSE_FIT * _spacing(means, captor, others) else None
        # Labels that were alike are alike in their new looks too, and yet can be told apart.
        spacing = _spacing(means, commonest(self._own), self._rivals)
        if shift > max(SIGNIFICANT * error, UNUSUAL * usual_shift, MATERIAL * spacing):
            return None
        from_own, _ = self._shift(landed, self._own[landed])
        return captors if shift < CLOSE_FIT * from_own else None

    def _shift(self, rows: Ids, components: Ids) -> tuple[float, float]:
        centres = self.decoders.centres
        residuals = take(self._scores.whitened, rows) - take(centres.means, components)
        shift, error = _mean_shift(residuals)
        return shift - float(centres.errors[components].mean()) / len(set(components)), error

    @cached_property
    def _scores(self) -> Scores:
        return self.decoders.score(Activations(self.features), self.table)

    @cached_property
    def _own(self) -> Ids | None:
        """The label's own component that fits each sample best, if it has any."""
        if self.label not in self.table.known:
            return None
        return self.table.best_own(np.full(len(self.features), self.label), self._scores.elbos)

    @cached_property
    def _rivals(self) -> Mask:
        return ~np.isin(self.table.labels, [self.label, NONE])


def commonest(ids: Ids) -> int:
    return int(np.bincount(ids).argmax())


def _spacing(means: Tensor, component: int, others: Mask) -> float:
    """The squared distance from a component's mean to the nearest of the others'."""
    distances = (take(means, np.flatnonzero(others)) - means[component]).square().sum(1)
    return float(distances.min()) if len(distances) else 0.0


def _mean_shift(residuals: Tensor) -> tuple[float, float]:
    """An unbiased estimate of the squared length of the residuals' mean, and its standard error."""
    pairs = len(residuals) * (len(residuals) - 1)
    centred = residuals - residuals.mean(0)
    shift = (residuals @ residuals.T).fill_diagonal_(0).sum() / pairs
    variance = (centred @ centred.T).fill_diagonal_(0).square().sum() / pairs
    estimate, error = torch.stack([shift, (2 * variance / pairs).sqrt()]).tolist()
    return estimate, error
