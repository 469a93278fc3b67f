"""Kernel ridge regression on one block of samples, for both kernels.

A sample's answer as if it had not been learned has a closed form (Rifkin and Lippert, 2007).

Where samples have several labels, each label is fitted on the samples since its debut. With the
newest first, those are a leading block of the matrix, so one Cholesky factor serves all labels.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Floats, Ids, to_device
from sedem_stream.learner.sources.targets import Targets

# The regression estimates probabilities, but may undershoot zero. This keeps their logs finite.
PROBABILITY_FLOOR = 0.01
# Columns of an inverse that are found at a time.
PANEL = 512


class Solution(NamedTuple):
    coefficients: Tensor
    """`[members, labels]`."""
    leave_out: Tensor
    """For each tested member, the multiple of its coefficients that takes it out of its scores.

    It has a column for each label if their samples differ, and otherwise one."""


def solve(
    gram: Tensor, ridge: float, targets: Targets, members: Ids, first_tested: int = 0
) -> Solution:
    """Regress the labels of `members` on their kernel, whose diagonal it sets to 1 + `ridge`.

    The members before `first_tested` will never be left out, which saves most of an inverse.
    """
    departures: Floats = targets.is_present[members] - targets.frequencies.astype(np.float32)
    is_evidence = np.ones((len(members), 1), bool)
    if targets.is_evidence is not None:
        is_evidence = targets.is_evidence[members]
    counted = to_device(is_evidence.astype(np.float32), gram.device)

    gram.diagonal().fill_(1 + ridge)
    factor = torch.linalg.cholesky(gram)
    halfway = torch.linalg.solve_triangular(factor, to_device(departures, gram.device), upper=False)
    coefficients = torch.linalg.solve_triangular(factor.T, halfway.mul_(counted), upper=True)
    # A sample's score is its target less ridge * c, and left out, less c / its diagonal entry.
    counted = counted[first_tested:]
    diagonals = _inverse_diagonals(factor[first_tested:, first_tested:], counted)
    return Solution(coefficients.contiguous(), torch.where(counted > 0, ridge - 1 / diagonals, 0))


def as_scores(departures: Floats, frequencies: Floats) -> Floats:
    """Give `[queries, labels, 2]`: the regression, and the log ratio of the probabilities."""
    scores = np.empty((*departures.shape, 2), np.float32)
    probabilities = np.maximum(departures + frequencies, 0)
    scores[..., 0] = departures
    scores[..., 1] = np.log((probabilities + PROBABILITY_FLOOR) / (frequencies + PROBABILITY_FLOOR))
    return scores


def _inverse_diagonals(factor: Tensor, counted: Tensor) -> Tensor:
    """Find the diagonal of the inverse of each leading block that a column of `counted` marks.

    Each entry is a squared column of the Cholesky factor's inverse. That is zero above its
    diagonal, so this takes half of an inverse's time.
    """
    parts = []
    for start in range(0, len(factor), PANEL):
        corner = factor[start:, start:]
        identity = torch.eye(len(corner), min(PANEL, len(corner)), device=factor.device)
        columns = torch.linalg.solve_triangular(corner, identity, upper=False)
        parts.append(columns.square_().T @ counted[start:])
    return torch.cat(parts)
