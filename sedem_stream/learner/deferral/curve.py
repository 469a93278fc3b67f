"""The probability that the teacher agrees with an answer, as a function of the answer's margin."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, softmax

from sedem_stream.device import Floats, Mask

# The curve is tabulated at these margins, and an observed margin is rounded to the nearest.
MARGIN_GRID_NATS = np.linspace(-6, 9, 31)
# The posterior is computed on every combination of these values.
INTERCEPT_GRID = np.linspace(-6, 6, 41)
SLOPE_GRID = np.geomspace(0.1, 4, 16)
LAPSE_RATE_GRID = np.geomspace(0.002, 0.6, 24)
# The prior is centred on a calibrated model, of intercept 0 and slope 1. Its width is a judgement.
INTERCEPT_PRIOR_STD = 2.0
LOG_SLOPE_PRIOR_STD = 0.7
# The lapse rate's prior is log-uniform up to about this, and then falls off. On streams of HWU64
# and Banking77, a larger value only held answers back, and a smaller one missed the target.
LAPSE_RATE_PRIOR_SCALE = 0.1


@dataclass(frozen=True)
class AgreementCurve:
    """Bayesian Platt scaling with a lapse rate (Wichmann and Hill, 2001).

        P(agrees | margin) = (1 - lapse rate) · sigmoid(intercept + slope · margin)

    The lapse rate allows for a teacher that is sometimes random, and so disagrees even with the
    surest answers. The curve is the posterior mean over a grid of the three parameters.

    Attributes:
        probabilities: The curve's value at each of `MARGIN_GRID_NATS`.
    """

    probabilities: Floats

    @classmethod
    def fit(cls, margins: Floats, agreed: Mask, weights: Floats) -> Self:
        """Fit the curve to teacher-labelled answers. Each argument has one value for each."""
        bin_count = len(MARGIN_GRID_NATS)
        bins = np.interp(margins, MARGIN_GRID_NATS, np.arange(bin_count)).round().astype(int)
        agreements = np.bincount(bins, weights * agreed, bin_count)
        disagreements = np.bincount(bins, weights * ~agreed, bin_count)

        grid = _parameter_grid()
        log_posterior = grid.log_prior + grid.log_agrees @ agreements
        log_posterior += grid.log_disagrees @ disagreements
        return cls(softmax(log_posterior) @ grid.curves)

    def __call__(self, margins: Floats) -> Floats:
        return np.interp(margins, MARGIN_GRID_NATS, self.probabilities)


class _ParameterGrid(NamedTuple):
    """The candidate curves. `log_prior` is `[curves]`, and the rest are `[curves, margins]`."""

    curves: Floats
    log_agrees: Floats
    log_disagrees: Floats
    log_prior: Floats


@cache
def _parameter_grid() -> _ParameterGrid:
    mesh = np.meshgrid(INTERCEPT_GRID, SLOPE_GRID, LAPSE_RATE_GRID)
    intercepts, slopes, lapse_rates = (each.reshape(-1, 1) for each in mesh)
    curves = (1 - lapse_rates) * expit(intercepts + slopes * MARGIN_GRID_NATS)
    intercept_z = intercepts / INTERCEPT_PRIOR_STD
    slope_z = np.log(slopes) / LOG_SLOPE_PRIOR_STD
    log_prior = -(intercept_z**2 + slope_z**2) / 2 - lapse_rates / LAPSE_RATE_PRIOR_SCALE
    return _ParameterGrid(curves, np.log(curves), np.log1p(-curves), log_prior[:, 0])
