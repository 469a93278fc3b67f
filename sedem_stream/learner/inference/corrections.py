"""An input that was given a label is answered with it, whatever the sources say.

A table's rows are the exception, unless their label came as a correction. A customer who was
learned as one who stayed is scored again to find out whether they will.
"""

from dataclasses import dataclass

import numpy as np

from sedem_stream.device import Floats, Ids, Mask
from sedem_stream.learner import label_sets
from sedem_stream.learner.groups import NONE, last_places
from sedem_stream.learner.inference.calibration import Calibration
from sedem_stream.learner.label_sets import LabelSets
from sedem_stream.learner.samples.queries import Queries

# The share of an answer that copies decide. It is as sure as one label can be, beside LABEL_NOISE.
COPY_SHARE = 0.99
# Of copies that disagree, each counts for this much of the next, so the latest always wins.
EARLIER_COPY = 0.25


@dataclass(frozen=True)
class KeptSets:
    """What more is needed of the kept samples of a multi-label model."""

    label_sets: LabelSets
    serials: Ids
    is_correction: Mask
    calibration: Calibration

    def applied(self, probabilities: Floats, rows: Ids) -> Floats:
        """Give each query the set of the sample in its row, unless that is NONE.

        A sample that is older than a label says nothing of it, unless a person has corrected it.
        """
        has_copy = (rows != NONE)[:, None]
        is_present = label_sets.as_matrix(self.label_sets[rows], self.calibration.labels)
        speaks = self.calibration.is_evidence(self.serials[rows]) | self.is_correction[rows, None]
        shares = np.float32(COPY_SHARE) * (has_copy & (speaks | is_present))
        return probabilities + shares * (is_present - probabilities)


@dataclass(frozen=True)
class Corrections:
    """What is needed of the kept samples, oldest first, to recognise a query among them."""

    fingerprints: Ids
    labels: Ids
    is_binding: Mask
    """Whether each one's label answers for its input."""
    recurring: Ids
    """The inputs that the stream keeps bringing. Each is as fair a test as a new one."""
    fitted: Ids
    """The fingerprints of the samples that the sources were fitted on."""
    is_table: bool
    sets: KeptSets | None = None

    def fitted_rows(self, queries: Queries) -> Ids | None:
        """Find the table rows that the sources know by heart, so that they can leave them out."""
        if not self.is_table or not np.isin(self.fitted, queries.fingerprints).any():
            return None
        rows = last_places(queries.fingerprints, self.fitted)
        return np.where(np.isin(queries.fingerprints, self.recurring), NONE, rows)

    def are_taught(self, queries: Queries) -> Mask:
        copies = self.fingerprints[np.isin(self.fingerprints, queries.fingerprints)]
        if not len(copies):
            return np.zeros(len(queries), bool)
        return np.isin(queries.fingerprints, np.setdiff1d(copies, self.recurring))

    def applied(self, probabilities: Floats, queries: Queries, known: Ids) -> Floats:
        """Give most of each copy's probability to the labels that it was given."""
        rows = np.flatnonzero(self.is_binding & np.isin(self.fingerprints, queries.fingerprints))
        if not len(rows):
            return probabilities
        if self.is_table:
            # Two customers with equal rows are still two customers.
            rows = rows[~np.isin(self.fingerprints[rows], self.recurring)]
        if self.sets:
            latest = last_places(queries.fingerprints, self.fingerprints[rows])
            return self.sets.applied(probabilities, np.append(rows, NONE)[latest])
        rows = rows[np.isin(self.labels[rows], known)]
        votes: dict[int, Floats] = {}
        places = known.searchsorted(self.labels[rows])
        for fingerprint, place in zip(self.fingerprints[rows].tolist(), places, strict=True):
            own = votes.setdefault(fingerprint, np.zeros(len(known), np.float32))
            own *= EARLIER_COPY
            own[place] += 1
        result = probabilities.copy()
        for row, fingerprint in enumerate(queries.fingerprints.tolist()):
            if fingerprint in votes:
                own = votes[fingerprint]
                result[row] += COPY_SHARE * (own / own.sum() - result[row])
        return result
