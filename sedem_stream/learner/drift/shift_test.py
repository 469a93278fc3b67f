"""A statistical test of where the mean of a label's latest samples lies."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import Ints, Mask, take
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.selectors import Scores
from sedem_stream.learner.selectors.linear_scorer import LinearScorer

# These thresholds are judgements, which the streams in tests/learner/test_drift.py hold in place.
# A shift is significant if it is this many standard errors.
SIGNIFICANT_STANDARD_ERRORS = 5.0
# It is unusual if it is this many times the label's usual shift. Successive samples of a time
# series or a video always shift together.
UNUSUAL_SHIFT_RATIO = 10.0
# It is material if it is this share of the squared distance to the nearest rival.
MATERIAL_SHIFT_SHARE = 0.2
# Samples match other labels' components if at least this share of them have their best ELBO there,
MIN_MATCHED_SHARE = 1 / 3
# and if their shift from those components is below this share of their shift from their own.
CLOSE_MATCH_SHARE = 0.25


class Shift(NamedTuple):
    """An estimate of the squared distance between two means."""

    estimate: float
    standard_error: float


@dataclass(frozen=True)
class ShiftTest:
    """Compares a label's latest samples with the model's components.

    Their *shift* from some components is the squared norm of the true mean of their residuals. In
    many dimensions, the squared norm of their sample mean is mostly noise. So the shift is
    estimated without bias, by the mean product of distinct residuals (Chen and Qin, 2010):

        shift = Σ rᵢ · rⱼ / (n (n - 1)),  over all i ≠ j

    A *rival* is a component of another label.

    Attributes:
        label: The label's id.
        features: `[samples, width]`. Its latest samples.
        table: The model's components.
        scorer: The model's selector.
    """

    label: int
    features: Tensor
    table: ComponentTable
    scorer: LinearScorer

    @property
    def has_component(self) -> bool:
        """Whether the label has a component. Concept drift may have taken its last."""
        return self.label in self.table.known_labels

    def has_moved(self, usual_shift: float) -> bool:
        """Say whether the shift from its own components is significant, unusual and material."""
        if not self.has_component:
            return True
        own = self._own_components
        shift = self._shift_from(own, np.arange(len(own)))
        if shift.estimate < _noise_level(shift, usual_shift):
            return False
        means = self.scorer.centres.means
        if self._is_material(self._scores.whitened, means):
            return True
        # The pooled covariance may already have absorbed the shift, which whitening then hides.
        return self._is_material(self.features, self.scorer.unwhiten(means))

    def matching_rivals(self, usual_shift: float) -> Ints | None:
        """Test whether the samples come from other labels' clusters.

        Returns:
            None if they do not. Otherwise, the best component of each sample whose best is a rival.
        """
        best_components = self._scores.elbos.argmax(1)
        rows = np.flatnonzero(self._is_rival[best_components])
        if len(rows) < MIN_MATCHED_SHARE * len(best_components):
            return None
        rivals = best_components[rows]
        return rivals if self._is_close_match(rivals, rows, usual_shift) else None

    def _is_close_match(self, rivals: Ints, rows: Ints, usual_shift: float) -> bool:
        means = self.scorer.centres.means
        shift = self._shift_from(rivals, rows)
        if not self.has_component:
            # With no component of its own to compare with, the scale is the rivals' spacing.
            main_rival = commonest(rivals)
            is_other_rival = self._is_rival.copy()
            is_other_rival[main_rival] = False
            return shift.estimate < CLOSE_MATCH_SHARE * _spacing(means, main_rival, is_other_rival)

        # Two similar labels stay similar under one covariate shift, and yet can be told apart. So
        # being nearer to the rival is not enough: the samples must not differ from it.
        spacing = _spacing(means, commonest(self._own_components), self._is_rival)
        if shift.estimate > max(_noise_level(shift, usual_shift), MATERIAL_SHIFT_SHARE * spacing):
            return False
        shift_from_own = self._shift_from(self._own_components[rows], rows)
        return shift.estimate < CLOSE_MATCH_SHARE * shift_from_own.estimate

    def _is_material(self, samples: Tensor, means: Tensor) -> bool:
        """Compare the shift with the distance to the nearest rival, in the given coordinates."""
        shift = _mean_shift(samples - take(means, self._own_components))
        spacing = _spacing(means, commonest(self._own_components), self._is_rival)
        return shift.estimate >= MATERIAL_SHIFT_SHARE * spacing

    def _shift_from(self, components: Ints, rows: Ints) -> Shift:
        """Estimate the whitened shift of the samples at `rows`, each from one of `components`."""
        centres = self.scorer.centres
        shift = _mean_shift(take(self._scores.whitened, rows) - take(centres.means, components))
        # The error of a component's mean is common to its residuals, and would pass for a shift.
        error_of_means = float(centres.mean_errors[components].mean()) / len(set(components))
        return Shift(shift.estimate - error_of_means, shift.standard_error)

    @cached_property
    def _scores(self) -> Scores:
        return self.scorer.score(Activations(self.features), self.table)

    @cached_property
    def _own_components(self) -> Ints:
        """`[samples]`. The label's component that fits each sample best."""
        return self.table.best_components(
            np.full(len(self.features), self.label), self._scores.elbos
        )

    @cached_property
    def _is_rival(self) -> Mask:
        """`[components]`."""
        return ~np.isin(self.table.labels, [self.label, NONE])


def commonest(ids: Ints) -> int:
    return int(np.bincount(ids).argmax())


def _noise_level(shift: Shift, usual_shift: float) -> float:
    """Return the least estimate that is both significant and unusual."""
    significant = SIGNIFICANT_STANDARD_ERRORS * shift.standard_error
    return max(significant, UNUSUAL_SHIFT_RATIO * usual_shift)


def _spacing(means: Tensor, component: int, is_other: Mask) -> float:
    """Compute the squared distance from a component's mean to the nearest other, or 0 if none."""
    offsets = take(means, np.flatnonzero(is_other)) - means[component]
    distances = offsets.square().sum(1)
    return float(distances.min()) if len(distances) else 0.0


def _mean_shift(residuals: Tensor) -> Shift:
    """Estimate the squared norm of the true mean of `[samples, width]` residuals.

    The standard error is the one that the estimate would have if that mean were zero.
    """
    pairs = len(residuals) * (len(residuals) - 1)
    estimate = (residuals @ residuals.T).fill_diagonal_(0).sum() / pairs
    centred = residuals - residuals.mean(0)
    product_variance = (centred @ centred.T).fill_diagonal_(0).square().sum() / pairs
    standard_error = (2 * product_variance / pairs).sqrt()
    return Shift(*torch.stack([estimate, standard_error]).tolist())
