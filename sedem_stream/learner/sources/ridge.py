"""Kernel ridge regression on one block of samples, which both kernel sources share.

With a kernel matrix K, a ridge r and centred one-hot targets Y, the coefficients are
C = (K + rI)⁻¹ Y. Sample i's regression is Y[i] - r C[i]. Had it been left out, that would be
Y[i] - C[i] / d[i], where d is the diagonal of the inverse (Rifkin and Lippert, 2007).

Where samples have several labels, each label is fitted on the samples since its debut. With the
newest first, those are a leading block of the matrix, so one Cholesky factor serves all labels.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Floats, Ints, to_device
from sedem_stream.learner.sources.targets import Targets

# The regression estimates probabilities, but may undershoot zero. This keeps their logs finite.
PROBABILITY_FLOOR = 0.01
# The columns of an inverse are found this many at a time, which bounds the working memory.
PANEL_COLUMNS = 512


class Solution(NamedTuple):
    """A solved block."""

    coefficients: Tensor
    """`[members, labels]`."""
    leave_out: Tensor
    """Adding this multiple of a member's coefficients to its regression leaves the member out.

    It has a column for each label of a multi-label model, and otherwise one column."""


def solve(
    gram: Tensor, ridge: float, targets: Targets, members: Ints, first_tested: int = 0
) -> Solution:
    """Regress the labels of some samples on their kernel.

    Args:
        gram: The members' kernel matrix. Its diagonal is overwritten with 1 + `ridge`.
        ridge: The penalty.
        targets: The labels of all samples.
        members: The block's rows among the targets.
        first_tested: The members before this index will never be left out, and get no row of
            `leave_out`. That saves most of an inverse.
    """
    device = gram.device
    centred_targets: Floats = targets.is_present[members] - targets.frequencies.astype(np.float32)
    is_evidence = np.ones((len(members), 1), bool)
    if targets.is_evidence is not None:
        is_evidence = targets.is_evidence[members]
    mask = to_device(is_evidence.astype(np.float32), device)

    gram.diagonal().fill_(1 + ridge)
    factor = torch.linalg.cholesky(gram)
    halfway = torch.linalg.solve_triangular(factor, to_device(centred_targets, device), upper=False)
    coefficients = torch.linalg.solve_triangular(factor.T, halfway.mul_(mask), upper=True)

    tested_mask = mask[first_tested:]
    diagonals = _inverse_diagonals(factor[first_tested:, first_tested:], tested_mask)
    leave_out = torch.where(tested_mask > 0, ridge - 1 / diagonals, 0)
    return Solution(coefficients.contiguous(), leave_out)


def as_scores(regression: Floats, frequencies: Floats) -> Floats:
    """Return `[queries, labels, 2]`: the regression, and the log of probability over frequency.

    The regression is on centred targets, so a probability is the regression plus the frequency.
    The first score suits many labels, and the second suits long odds between a few.
    """
    floored_frequencies = frequencies + PROBABILITY_FLOOR
    floored_probabilities = np.maximum(regression + floored_frequencies, PROBABILITY_FLOOR)
    scores = np.empty((*regression.shape, 2), np.float32)
    scores[..., 0] = regression
    scores[..., 1] = np.log(floored_probabilities / floored_frequencies)
    return scores


def _inverse_diagonals(factor: Tensor, mask: Tensor) -> Tensor:
    """Find the diagonal of the inverse of each leading block that a column of `mask` marks.

    Each entry is the squared length of a column of the Cholesky factor's inverse. That matrix is
    zero above its diagonal, so this takes half of a full inverse's time.
    """
    parts = []
    for start in range(0, len(factor), PANEL_COLUMNS):
        corner = factor[start:, start:]
        identity = torch.eye(len(corner), min(PANEL_COLUMNS, len(corner)), device=factor.device)
        columns = torch.linalg.solve_triangular(corner, identity, upper=False)
        parts.append(columns.square_().T @ mask[start:])
    return torch.cat(parts)
