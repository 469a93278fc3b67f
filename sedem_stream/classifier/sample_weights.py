"""Sample weights, for a learner to which every sample counts once.

A heavy sample cannot be repeated, since duplicates count once. So each label's light samples are
thinned, and its odds are then scaled by the weight that each learned sample stands for.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sedem_stream.errors import InvalidInput


class LabelWeights(NamedTuple):
    """The running totals of one label's samples."""

    offered: int = 0
    learned: int = 0
    weight: float = 0.0
    carry: float = 0.0
    """The fraction of a sample that was due to be learned, and has not been."""

    def after(self, weight: float) -> tuple["LabelWeights", bool]:
        """Add a sample. Return the new totals, and whether to learn it."""
        offered = self.offered + 1
        total_weight = self.weight + weight
        over_mean_weight = weight * offered / total_weight
        due = self.carry + min(over_mean_weight, 1)
        is_learned = due >= 0.5
        totals = LabelWeights(offered, self.learned + is_learned, total_weight, due - is_learned)
        return totals, is_learned

    @property
    def odds_factor(self) -> float:
        return self.weight / self.learned


def checked_weights(w: ArrayLike, rows: int) -> list[float]:
    """Return a weight for each row, from one for all or one for each. Refuse a bad one."""
    if isinstance(w, float) and 0 <= w < np.inf:
        return [w] * rows
    try:
        weights = np.broadcast_to(np.asarray(w, float), rows)
    except (TypeError, ValueError):
        raise InvalidInput(f"w must be a number, or one for each of the {rows} rows") from None
    is_bad = ~np.isfinite(weights) | (weights < 0)
    if is_bad.any():
        row = int(is_bad.argmax())
        raise InvalidInput(f"the weight of row {row} must be 0 or more, not {weights[row]}")
    return list(weights.tolist())
