"""The chance that the teacher agrees with an answer, as a function of the answer's confidence.

It is Platt scaling with a lapse rate (Wichmann and Hill, 2001): a teacher that is sometimes random
disagrees even with the surest answers. The three parameters are integrated over a grid.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy.special import expit, logit, softmax

from sedem_stream.device import Floats, Mask

# Confidences are binned by their log odds. The ends are 0.002 and 0.9999.
LOG_ODDS = np.linspace(-6, 9, 31)
INTERCEPTS = np.linspace(-6, 6, 41)
SLOPES = np.geomspace(0.1, 4, 16)
LAPSE_RATES = np.geomspace(0.002, 0.6, 24)
# The prior is centred on a model whose confidence is right as it is, and is wide.
INTERCEPT_DEVIATION = 2.0
LOG_SLOPE_DEVIATION = 0.7


@dataclass(frozen=True)
class AgreementCurve:
    chances: Floats
    """The posterior mean at each of `LOG_ODDS`."""

    @classmethod
    def fit(cls, confidences: Floats, agreed: Mask, weights: Floats) -> Self:
        curves, log_agreeing, log_differing, log_prior = _candidates()
        places = np.interp(_log_odds(confidences), LOG_ODDS, np.arange(len(LOG_ODDS)))
        bins = places.round().astype(int)
        agreeing = np.bincount(bins, weights * agreed, len(LOG_ODDS))
        differing = np.bincount(bins, weights * ~agreed, len(LOG_ODDS))
        posterior = softmax(log_prior + log_agreeing @ agreeing + log_differing @ differing)
        return cls(posterior @ curves)

    def __call__(self, confidences: Floats) -> Floats:
        return np.interp(_log_odds(confidences), LOG_ODDS, self.chances)


def _log_odds(confidences: Floats) -> Floats:
    return logit(confidences.astype(float).clip(1e-9, 1 - 1e-9))


@cache
def _candidates() -> tuple[Floats, Floats, Floats, Floats]:
    """Tabulate each candidate curve, its log, the log of its complement, and its log prior."""
    grid = np.meshgrid(INTERCEPTS, SLOPES, LAPSE_RATES)
    intercepts, slopes, lapse_rates = (each.reshape(-1, 1) for each in grid)
    curves = (1 - lapse_rates) * expit(intercepts + slopes * LOG_ODDS)
    squares = (intercepts / INTERCEPT_DEVIATION) ** 2 + (np.log(slopes) / LOG_SLOPE_DEVIATION) ** 2
    # Jeffreys's prior for a small rate, on a geometric grid. An even one would trust lucky audits.
    log_prior = (np.log(lapse_rates) - squares) / 2
    return curves, np.log(curves), np.log1p(-curves), log_prior[:, 0]
