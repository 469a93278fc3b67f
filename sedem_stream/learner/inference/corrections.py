"""An input that was given a label is answered with that label, whatever the sources say.

A table's rows are the exception, unless their label came as a correction. A customer who was
learned as one who stayed is scored again to find out whether they will stay, so the trees and the
kernel leave such a row out of its own answer.
"""

from dataclasses import dataclass

import numpy as np

from sedem_stream.device import Floats, Ints, Mask
from sedem_stream.learner import label_sets
from sedem_stream.learner.groups import NONE, last_indices
from sedem_stream.learner.inference.calibration import Calibration
from sedem_stream.learner.label_sets import LabelSets
from sedem_stream.learner.samples.duplicates import are_outranked
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.samples.samples import Samples

# A query's duplicates decide this share of its answer. The rest allows for LABEL_NOISE.
DUPLICATE_SHARE = 0.99
# Of duplicates that disagree, each counts for this share of the next, so the latest always wins.
EARLIER_VOTE_SHARE = 0.25


@dataclass(frozen=True)
class KeptSets:
    """The columns of the kept samples that only a multi-label model's `KnownInputs` needs."""

    label_sets: LabelSets
    serials: Ints
    is_correction: Mask
    calibration: Calibration

    def applied(self, probabilities: Floats, rows: Ints) -> Floats:
        """Give each query the label set of the kept sample in its row, unless that is NONE.

        A sample that is older than a label says nothing against it, unless it is a correction.
        """
        has_duplicate = (rows != NONE)[:, None]
        is_present = label_sets.as_matrix(self.label_sets[rows], self.calibration.labels)
        is_evidence = self.calibration.is_evidence(self.serials[rows])
        decides = has_duplicate & (is_present | is_evidence | self.is_correction[rows, None])
        shares = np.float32(DUPLICATE_SHARE) * decides
        return probabilities + shares * (is_present - probabilities)


@dataclass(frozen=True)
class KnownInputs:
    """The columns of the kept samples, oldest first, by which a query's duplicates are found."""

    fingerprints: Ints
    labels: Ints
    is_correction: Mask
    recurring: Ints
    """The fingerprints of inputs that the stream keeps bringing. Each counts as a new query."""
    fitted: Ints
    """The fingerprints of the samples that the sources were fitted on."""
    is_table: bool
    sets: KeptSets | None = None

    def fitted_rows(self, queries: Queries) -> Ints | None:
        """Find each table row among the fitted samples, so that the sources can leave it out."""
        if not self.is_table or not np.isin(self.fitted, queries.fingerprints).any():
            return None
        rows = last_indices(queries.fingerprints, self.fitted)
        return np.where(np.isin(queries.fingerprints, self.recurring), NONE, rows)

    def are_taught(self, queries: Queries) -> Mask:
        """Say which queries have been learned, and so are no fair test of the model."""
        duplicated = self.fingerprints[np.isin(self.fingerprints, queries.fingerprints)]
        return np.isin(queries.fingerprints, np.setdiff1d(duplicated, self.recurring))

    def applied(self, probabilities: Floats, queries: Queries, known: Ints) -> Floats:
        """Move most of each query's probability to the labels that its duplicates were given."""
        rows = self._deciding_rows(queries)
        if not len(rows):
            return probabilities
        if self.sets:
            latest = last_indices(queries.fingerprints, self.fingerprints[rows])
            # As an index, NONE takes the appended last entry.
            return self.sets.applied(probabilities, np.append(rows, NONE)[latest])

        votes = self._votes(rows, known)
        result = probabilities.copy()
        for query, fingerprint in enumerate(queries.fingerprints.tolist()):
            if fingerprint in votes:
                shares = votes[fingerprint] / votes[fingerprint].sum()
                result[query] += DUPLICATE_SHARE * (shares - result[query])
        return result

    def _deciding_rows(self, queries: Queries) -> Ints:
        """Find the samples whose labels are the answers to some of the queries."""
        is_duplicate = np.isin(self.fingerprints, queries.fingerprints)
        rows = np.flatnonzero(is_duplicate & _are_binding(self.is_correction, self.is_table))
        rows = rows[~are_outranked(self.fingerprints[rows], self.is_correction[rows])]
        if self.is_table:
            # Two customers with equal rows are still two customers.
            rows = rows[~np.isin(self.fingerprints[rows], self.recurring)]
        return rows

    def _votes(self, rows: Ints, known: Ints) -> dict[int, Floats]:
        """Count the votes of some samples for the `known` labels, by fingerprint."""
        rows = rows[np.isin(self.labels[rows], known)]
        label_indices = known.searchsorted(self.labels[rows])
        votes: dict[int, Floats] = {}
        for fingerprint, index in zip(self.fingerprints[rows].tolist(), label_indices, strict=True):
            tally = votes.setdefault(fingerprint, np.zeros(len(known), np.float32))
            tally *= EARLIER_VOTE_SHARE
            tally[index] += 1
        return votes


def _are_binding(is_correction: Mask, is_table: bool) -> Mask:
    """Say which kept samples' labels are the answers for their inputs."""
    return is_correction | (not is_table)


def binding_duplicates(
    fingerprints: Ints, kept: list[Samples], is_table: bool
) -> list[dict[str, bool]]:
    """For each input, map the ids of its binding duplicates to whether each is a correction."""
    found: dict[int, dict[str, bool]] = {fingerprint: {} for fingerprint in fingerprints.tolist()}
    for part in kept:
        is_duplicate = np.isin(part.fingerprints, fingerprints)
        for row in np.flatnonzero(is_duplicate & _are_binding(part.is_correction, is_table)):
            duplicates = found[part.fingerprints[row]]
            id_ = part.ids[row]
            duplicates[id_] = duplicates.get(id_, False) or bool(part.is_correction[row])
    return [found[fingerprint] for fingerprint in fingerprints.tolist()]
