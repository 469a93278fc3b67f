"""The sources of an answer. Each scores every label, and one combiner weighs their scores.

router.py        SEDEM's routed expert, which has learned every sample
kernel.py        kernel ridge regression on the features of a text, a photo or an embedding
local_kernel.py  kernel ridge regression on a table's columns, in neighbourhoods
trees.py         boosted trees on a table's columns
names.py         the similarity of a text to each label's name
recent.py        the stream's latest rows, under the prior `recent`

The middle four are fitted on the memory. They implement `FittedSource`, and `choice.py` decides
which of them a model gets.
"""

from typing import NamedTuple, Protocol

from sedem_stream.device import Floats, Ints
from sedem_stream.learner.samples.queries import Queries


class WeightPrior(NamedTuple):
    """The combiner's Gaussian prior on the weight of one score, with a lower bound."""

    mean: float
    deviation: float
    lower_bound: float = 0.0


class FittedSource(Protocol):
    """A source that is fitted on the memory, and can leave any one of its samples out.

    The combiner and Status are computed from those held-out scores. A source that recognised its
    own samples would be trusted too much.
    """

    @property
    def labels(self) -> Ints:
        """Return the labels that it scores, ascending. The other labels get zeros."""

    @property
    def weights(self) -> list[WeightPrior]:
        """Return the prior on the weight of each of its scores."""

    def scores(self, queries: Queries, excluded_rows: Ints | None) -> Floats:
        """Score `[queries, labels, scores]`. A query that lacks the source's field gets zeros.

        Args:
            queries: The inputs to score.
            excluded_rows: For each query, the row of the fitted sample that must not count in its
                scores, or NONE. With None, every sample counts for every query.
        """
