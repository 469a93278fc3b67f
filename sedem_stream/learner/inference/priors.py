"""How likely each label is before a query is seen."""

from dataclasses import dataclass, field

import numpy as np

from sedem_stream.device import Floats, Ints
from sedem_stream.errors import InvalidInput
from sedem_stream.features.inputs import Schema
from sedem_stream.features.inputs.vectors import VectorLayout
from sedem_stream.settings import Settings

PRIORS = ("auto", "equal", "observed", "recent")
# A label's rate is measured over at least this many samples, so that a typo or two make no trend.
LEAST_SPAN_SAMPLES = 64


@dataclass(frozen=True)
class Census:
    """The counts of the stream's labels. Both arrays are indexed by a label's id."""

    counts: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    first_seen: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """How many samples came before each label's first."""

    def including(self, labels: Ints) -> "Census":
        """Count one more sample for each of `labels`, which are in the stream's order."""
        counts = np.bincount(labels, minlength=len(self.counts))
        counts[: len(self.counts)] += self.counts
        are_all_known = len(counts) == len(self.counts) and self.counts[labels].all()
        if are_all_known:
            return Census(counts, self.first_seen)

        first_seen = np.zeros_like(counts)
        first_seen[: len(self.counts)] = self.first_seen
        arrived, first_rows, arrivals = np.unique(labels, return_index=True, return_counts=True)
        is_new = counts[arrived] == arrivals
        first_seen[arrived[is_new]] = self.counts.sum() + first_rows[is_new]
        return Census(counts, first_seen)

    def without(self, labels: Ints) -> "Census":
        """Count one sample less for each of `labels`."""
        removed = np.bincount(labels, minlength=len(self.counts))[: len(self.counts)]
        return Census((self.counts - removed).clip(0), self.first_seen)

    def moved(self, label: int, into: int | None, count: int | None = None) -> "Census":
        """Give `count` of a label's samples, or all, to the label `into`. With None, drop them."""
        size = max(label + 1, (into or 0) + 1, len(self.counts))
        padding = (0, size - len(self.counts))
        counts = np.pad(self.counts, padding)
        first_seen = np.pad(self.first_seen, padding, constant_values=self.counts.sum())
        count = counts[label] if count is None else min(count, counts[label])
        counts[label] -= count
        if into is not None:
            counts[into] += count
            first_seen[into] = min(first_seen[into], first_seen[label])
        return Census(counts, first_seen)

    def log_prior(self, prior: str, known: Ints) -> Floats:
        """Compute the log probability of each of the `known` labels, under a named prior."""
        counts = np.maximum(self.counts[known], 1.0)
        if prior == "equal":
            counts = np.ones(len(known))
        elif prior == "auto":
            counts = self._extrapolated(counts, self.first_seen[known])
        return np.log(counts / counts.sum(), dtype=np.float32)

    def _extrapolated(self, counts: Floats, first_seen: Ints) -> Floats:
        """Credit a late label with the samples that it would have had from the stream's start.

        The credit follows its rate since it came, and takes it no further than the mean count.
        """
        span = (self.counts.sum() - first_seen).clip(0) + LEAST_SPAN_SAMPLES
        missed = (counts - 1) / span * first_seen
        return np.maximum(counts, np.minimum(counts + missed, counts.mean()))


def prior_in_force(settings: Settings, schema: Schema | None, asked: str | None = None) -> str:
    """Name the prior that a query gets, which is the model's own unless it has `asked` for one.

    A table is often sorted by label, so its late labels are not new, and `auto` means `observed`.
    """
    prior = asked or settings.prior
    if settings.multi_label:
        return "observed"
    if prior != "auto" or schema is None:
        return prior
    layouts = schema.fields.values()
    has_named_values = any(isinstance(layout, VectorLayout) and layout.names for layout in layouts)
    return "observed" if schema.columns or has_named_values else "auto"


def check_prior(asked: str | None, settings: Settings) -> None:
    """Refuse a query's prior, if it is no prior or the model cannot use it."""
    if asked and asked not in PRIORS:
        raise InvalidInput(
            f"prior must be auto, equal, observed or recent, not {str(asked)[:80]!r}"
        )
    if asked == "equal" and settings.multi_label:
        raise InvalidInput("a multi-label model has only the prior 'observed'")
    if asked == "recent" and settings.prior != "recent":
        raise InvalidInput("only a model that was created with the prior 'recent' has it")
