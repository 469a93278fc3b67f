"""What the sources are fitted to: which samples have each label, and which are evidence on it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import xlogy

from sedem_stream.device import Floats, Ids, Mask
from sedem_stream.learner import label_sets
from sedem_stream.learner.label_sets import LabelSets

# A late label is learned without the earlier samples once this many later ones lack it,
LEAST_NEGATIVES = 32
# and once those have the labels of this share of the earlier ones. Neither figure is tuned.
LEAST_REPRESENTED = 0.5
# Corrections that precede a label's run are taken for old samples that were relabelled, if they
# have under this share of its rate and of its samples, and the rise is this much more than chance.
STRAY_SHARE = 1 / 4
STRAY_NATS = 5.0


@dataclass(frozen=True)
class Targets:
    """Its rows are samples, oldest first."""

    leads: Ids
    """Each sample's label or, of several, its lead label."""
    labels: Ids
    """Those that some sample has, ascending."""
    is_present: Mask
    """`[rows, labels]`."""
    is_evidence: Mask | None = None
    """`[rows, labels]`: true from each label's debut on. None if a sample has just one label."""

    @classmethod
    def of_labels(cls, labels: Ids) -> Self:
        known = np.unique(labels)
        return cls(labels, known, labels[:, None] == known)

    @classmethod
    def of_sets(cls, leads: Ids, sets: LabelSets, is_correction: Mask) -> Self:
        labels = np.unique(label_sets.members(sets)[1])
        is_present = label_sets.as_matrix(sets, labels)
        is_evidence = np.arange(len(sets))[:, None] >= _debuts(is_present, is_correction)
        return cls(leads, labels, is_present & is_evidence, is_evidence)

    def __getitem__(self, rows: Ids) -> "Targets":
        """Select some rows, ascending, and the labels that they have."""
        return self.select(rows, np.asarray(self.is_present[rows].any(0)))

    def select(self, rows: Ids, is_wanted: Mask) -> "Targets":
        """Select some rows, ascending, and some labels."""
        cells = rows[:, None], np.flatnonzero(is_wanted)
        is_evidence = None if self.is_evidence is None else self.is_evidence[cells]
        return Targets(
            self.leads[rows], self.labels[is_wanted], self.is_present[cells], is_evidence
        )

    @property
    def counts(self) -> Ids:
        return np.asarray(self.is_present.sum(0))

    @property
    def evidence_counts(self) -> Ids:
        if self.is_evidence is None:
            return np.full(len(self.labels), len(self.leads))
        return np.asarray(self.is_evidence.sum(0))

    @property
    def frequencies(self) -> Floats:
        """Compute each label's share of the samples that are evidence on it."""
        return self.counts / self.evidence_counts

    @property
    def is_varied(self) -> bool:
        """Whether there is anything to tell apart."""
        return bool((self.counts < self.evidence_counts).any())


def _debuts(is_present: Mask, is_correction: Mask) -> Ids:
    """Find the first row that is evidence on each label.

    A sample that came before a label's first may have deserved it, and so says nothing. But in a
    file that is sorted by label, or just after a debut, the later samples cannot stand for the
    earlier ones. Those are then all that the label can be told from, and so they count.
    """
    if not is_present.size:
        return np.zeros(is_present.shape[1], np.int64)
    debuts = np.array([_start_of_run(column, is_correction) for column in is_present.T])
    # To have no label is a kind of sample like any other.
    kinds = np.column_stack([is_present, ~is_present.any(1)])
    rows, own_kinds = kinds.nonzero()
    for label, debut in enumerate(debuts.tolist()):
        is_negative = ~is_present[:, label]
        is_negative[:debut] = False
        has_recurred = np.bincount(own_kinds[is_negative[rows]], minlength=kinds.shape[1]) > 0
        unlike_any = np.unique(rows[(rows < debut) & ~has_recurred[own_kinds]])
        is_represented = debut - len(unlike_any) >= LEAST_REPRESENTED * debut
        if is_negative.sum() < LEAST_NEGATIVES or not is_represented:
            debuts[label] = 0
    return np.asarray(debuts)


def _start_of_run(has_label: Mask, is_correction: Mask) -> int:
    """Find a label's first row, but for a few old ones that a person has given it since.

    One of those would otherwise make every sample after it evidence against the label.
    """
    rows, total = np.flatnonzero(has_label), len(has_label)
    leading_corrections = int(np.append(is_correction[rows], False).argmin())
    skipped = np.arange(1, min(leading_corrections, int(STRAY_SHARE * len(rows))) + 1)
    if not len(skipped):
        return int(rows[0])
    starts, kept = rows[skipped], len(rows) - skipped
    early_rates, late_rates = skipped / (starts - rows[0]), kept / (total - starts)
    # This is the log likelihood of two Poisson rates, over that of one.
    gains = xlogy(skipped, early_rates) + xlogy(kept, late_rates)
    gains -= xlogy(len(rows), len(rows) / (total - rows[0]))
    gains[early_rates > STRAY_SHARE * late_rates] = 0
    return int(starts[gains.argmax()] if gains.max() > STRAY_NATS else rows[0])
