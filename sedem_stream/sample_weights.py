"""Sample weights, for a learner to which every sample counts once.

The copies of a heavy sample would count once, so the light ones are thinned instead.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sedem_stream.errors import InvalidInput


class Tally(NamedTuple):
    """Of one label's samples."""

    offered: int = 0
    learned: int = 0
    weight: float = 0.0
    owed: float = 0.0
    """The share of a sample that thinning has still to make up."""

    def after(self, weight: float) -> tuple["Tally", bool]:
        """With one more sample; and whether to learn it."""
        offered, total = self.offered + 1, self.weight + weight
        owed = self.owed + min(weight * offered / total, 1)
        is_kept = owed >= 0.5
        return Tally(offered, self.learned + is_kept, total, owed - is_kept), is_kept


def checked_weights(w: ArrayLike, rows: int) -> list[float]:
    """One for each row, from one for all or one for each."""
    if isinstance(w, float) and 0 <= w < np.inf:
        return [w] * rows
    try:
        weights = np.broadcast_to(np.asarray(w, float), rows)
    except (TypeError, ValueError):
        raise InvalidInput(f"w must be a number, or one for each of the {rows} rows") from None
    if len(bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        raise InvalidInput(f"the weight of row {bad[0]} must be 0 or more, not {weights[bad[0]]}")
    return list(weights.tolist())
