"""The chance that the teacher agrees with an answer, as a function of the answer's margin.

It is Platt scaling with a lapse rate (Wichmann and Hill, 2001): a teacher that is sometimes random
disagrees even with the surest answers. The three parameters are integrated over a grid.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy.special import expit, softmax

from sedem_stream.device import Floats, Mask

# Margins are binned at these values, in nats.
MARGINS = np.linspace(-6, 9, 31)
INTERCEPTS = np.linspace(-6, 6, 41)
SLOPES = np.geomspace(0.1, 4, 16)
LAPSE_RATES = np.geomspace(0.002, 0.6, 24)
# The prior is centred on a model whose odds are right as they are, and is wide.
INTERCEPT_DEVIATION = 2.0
LOG_SLOPE_DEVIATION = 0.7
# Each order of magnitude of the lapse rate is as likely as the next, up to about this. On streams
# of HWU64 and Banking77, a warier prior only held answers back, and a bolder one missed the target.
LAPSE_RATE_SCALE = 0.1


@dataclass(frozen=True)
class AgreementCurve:
    chances: Floats
    """The posterior mean at each of `MARGINS`."""

    @classmethod
    def fit(cls, margins: Floats, agreed: Mask, weights: Floats) -> Self:
        curves, log_agreeing, log_differing, log_prior = _candidates()
        bins = np.interp(margins, MARGINS, np.arange(len(MARGINS))).round().astype(int)
        agreeing = np.bincount(bins, weights * agreed, len(MARGINS))
        differing = np.bincount(bins, weights * ~agreed, len(MARGINS))
        posterior = softmax(log_prior + log_agreeing @ agreeing + log_differing @ differing)
        return cls(posterior @ curves)

    def __call__(self, margins: Floats) -> Floats:
        return np.interp(margins, MARGINS, self.chances)


@cache
def _candidates() -> tuple[Floats, Floats, Floats, Floats]:
    """Tabulate each candidate curve, its log, the log of its complement, and its log prior."""
    grid = np.meshgrid(INTERCEPTS, SLOPES, LAPSE_RATES)
    intercepts, slopes, lapse_rates = (each.reshape(-1, 1) for each in grid)
    curves = (1 - lapse_rates) * expit(intercepts + slopes * MARGINS)
    squares = (intercepts / INTERCEPT_DEVIATION) ** 2 + (np.log(slopes) / LOG_SLOPE_DEVIATION) ** 2
    log_prior = -squares / 2 - lapse_rates / LAPSE_RATE_SCALE
    return curves, np.log(curves), np.log1p(-curves), log_prior[:, 0]
