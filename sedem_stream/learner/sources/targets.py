"""What the sources are fitted to: which samples have each label, and which are evidence on it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sedem_stream.device import Floats, Ints, Mask
from sedem_stream.learner import label_sets
from sedem_stream.learner.label_sets import LabelSets
from sedem_stream.learner.sources.debuts import find_debuts


@dataclass(frozen=True)
class Targets:
    """An indicator matrix of labels, with one row for each sample, oldest first."""

    lead_labels: Ints
    """Each sample's label or, if it has several, its lead label."""
    labels: Ints
    """The labels that some sample has, ascending."""
    is_present: Mask
    """`[rows, labels]`."""
    is_evidence: Mask | None = None
    """`[rows, labels]`, true from each label's debut on. Only a multi-label model has it."""

    @classmethod
    def of_labels(cls, labels: Ints) -> Self:
        """Make the targets of samples that have one label each."""
        known = np.unique(labels)
        return cls(labels, known, labels[:, None] == known)

    @classmethod
    def of_sets(cls, leads: Ints, sets: LabelSets, is_correction: Mask) -> Self:
        """Make the targets of samples that have any number of labels."""
        labels = label_sets.distinct_labels(sets)
        is_present = label_sets.as_matrix(sets, labels)
        is_evidence = np.arange(len(sets))[:, None] >= find_debuts(is_present, is_correction)
        return cls(leads, labels, is_present & is_evidence, is_evidence)

    def __getitem__(self, rows: Ints) -> "Targets":
        """Select some rows, which must ascend, and the labels that those have."""
        return self.select(rows, np.asarray(self.is_present[rows].any(0)))

    def select(self, rows: Ints, is_wanted: Mask) -> "Targets":
        """Select some rows, which must ascend, and the labels that `is_wanted` marks."""
        cells = (rows[:, None], np.flatnonzero(is_wanted))
        is_evidence = None if self.is_evidence is None else self.is_evidence[cells]
        labels = self.labels[is_wanted]
        return Targets(self.lead_labels[rows], labels, self.is_present[cells], is_evidence)

    @property
    def is_multi_label(self) -> bool:
        return self.is_evidence is not None

    @property
    def counts(self) -> Ints:
        """Count the samples that have each label."""
        return np.asarray(self.is_present.sum(0))

    @property
    def evidence_counts(self) -> Ints:
        """Count the samples that are evidence on each label, for it or against it."""
        if self.is_evidence is None:
            return np.full(len(self.labels), len(self.lead_labels))
        return np.asarray(self.is_evidence.sum(0))

    @property
    def frequencies(self) -> Floats:
        """Compute each label's share of the samples that are evidence on it."""
        return self.counts / self.evidence_counts

    @property
    def is_varied(self) -> bool:
        """Say whether some label has a negative, without which there is nothing to learn."""
        return bool((self.counts < self.evidence_counts).any())
