"""The sources of an answer. Each scores every label, and one combiner weighs their scores.

router.py        SEDEM's routed expert, which has learned every sample
kernel.py        kernel ridge regression on the memory's features
local_kernel.py  the same on a table's columns, in neighbourhoods
names.py         the labels' names, for a text
trees.py         boosted trees on the memory, for a table
recent.py        the latest rows, under the prior `recent`
"""

from typing import NamedTuple, Protocol

from sedem_stream.device import Floats, Ids
from sedem_stream.learner.samples.queries import Queries


class Weight(NamedTuple):
    """What the combiner believes of one score's weight before it has seen any answer."""

    mean: float
    deviation: float
    least: float = 0.0


class FittedSource(Protocol):
    """A source that is fitted on the memory, and can answer a sample of it as if it were new."""

    @property
    def labels(self) -> Ids:
        """The labels that it scores, ascending. It says nothing of the others."""

    @property
    def weights(self) -> list[Weight]:
        """One for each of its scores."""

    def scores(self, queries: Queries, left_out: Ids | None) -> Floats:
        """Score `[queries, labels, scores]`. A query that lacks the source's field gets zeros.

        `left_out` gives each query's row among the fitted samples, or NONE.
        """
