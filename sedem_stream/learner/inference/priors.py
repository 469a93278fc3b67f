"""How likely each label is before a query is seen."""

from dataclasses import dataclass, field

import numpy as np

from sedem_stream.device import Floats, Ids
from sedem_stream.features.inputs import Schema
from sedem_stream.features.inputs.vectors import VectorLayout
from sedem_stream.settings import Settings

# A label's rate is measured over at least this many samples, so that a typo or two make no trend.
LEAST_SPAN = 64


@dataclass(frozen=True)
class Census:
    """The stream's labels, counted. Both arrays are indexed by a label's id."""

    counts: Ids = field(default_factory=lambda: np.zeros(0, np.int64))
    first_seen: Ids = field(default_factory=lambda: np.zeros(0, np.int64))
    """How many samples came before each label's first."""

    def including(self, labels: Ids) -> "Census":
        counts = np.bincount(labels, minlength=len(self.counts))
        counts[: len(self.counts)] += self.counts
        if len(counts) == len(self.counts) and self.counts[labels].all():
            return Census(counts, self.first_seen)
        first_seen = np.zeros_like(counts)
        first_seen[: len(self.counts)] = self.first_seen
        arrived, firsts = np.unique(labels, return_index=True)
        is_new = counts[arrived] == np.bincount(labels)[arrived]
        first_seen[arrived[is_new]] = self.counts.sum() + firsts[is_new]
        return Census(counts, first_seen)

    def without(self, labels: Ids) -> "Census":
        """Count one sample less for each of `labels`."""
        removed = np.bincount(labels, minlength=len(self.counts))[: len(self.counts)]
        return Census((self.counts - removed).clip(0), self.first_seen)

    def moved(self, label: int, into: int | None, count: int | None = None) -> "Census":
        """Give `count` of a label's samples, or all, to another label; with None, drop them."""
        padding = (0, max(max(label, into or 0) + 1 - len(self.counts), 0))
        counts = np.pad(self.counts, padding)
        first_seen = np.pad(self.first_seen, padding, constant_values=self.counts.sum())
        count = counts[label] if count is None else min(count, counts[label])
        counts[label] -= count
        if into is not None:
            counts[into] += count
            first_seen[into] = min(first_seen[into], first_seen[label])
        return Census(counts, first_seen)

    def log_prior(self, prior: str, known: Ids) -> Floats:
        """Compute the log probability of each of the `known` labels, under a named prior."""
        counts = np.maximum(self.counts[known], 1.0)
        if prior == "equal":
            counts = np.ones(len(known))
        elif prior == "auto":
            counts = self._as_if_always_there(counts, self.first_seen[known])
        return np.log(counts / counts.sum(), dtype=np.float32)

    def _as_if_always_there(self, counts: Floats, first_seen: Ids) -> Floats:
        """Credit a label that came late with its rate since then, up to the mean of all labels."""
        span = (self.counts.sum() - first_seen).clip(0) + LEAST_SPAN
        missed = (counts - 1) / span * first_seen
        return np.maximum(counts, np.minimum(counts + missed, counts.mean()))


def prior_in_force(settings: Settings, schema: Schema | None) -> str:
    """Name the model's own prior. Named columns are a table, which is often sorted by label."""
    if settings.multi_label:
        return "observed"
    if settings.prior != "auto" or schema is None:
        return settings.prior
    layouts = schema.fields.values()
    is_frame = any(isinstance(layout, VectorLayout) and layout.names for layout in layouts)
    return "observed" if schema.columns or is_frame else "auto"
