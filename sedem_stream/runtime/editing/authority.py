"""Whether a feedback's labels are a person's or the teacher's. A person outranks the teacher."""

from collections.abc import Mapping

from sedem_client.batch import Batch
from sedem_stream.learner import Learner
from sedem_stream.runtime.requests import Feedback
from sedem_stream.store.changes import Learn
from sedem_stream.store.history.index import IndexedSample
from sedem_stream.store.model_store import ModelStore
from sedem_stream.store.waiting import WaitingInput


class LabelAuthority:
    """Who gives each label of one feedback, whose ids name these `inputs` and `learned` samples."""

    def __init__(
        self,
        feedback: Feedback,
        source: str,
        inputs: Mapping[str, WaitingInput],
        learned: Mapping[str, IndexedSample],
        store: ModelStore,
    ) -> None:
        self._history = store.history
        # A referral no longer applies once another input waits under its id.
        referrals = {
            id_: referral
            for id_, referral in store.referrals.find(feedback.ids).items()
            if id_ not in inputs or inputs[id_].arrival == referral.arrival
        }
        self._answered_by_source: set[str] = set()
        """The ids that this source has labelled before, as a teacher."""
        self._labelled_by_person: set[str] = set()
        labellers = self._history.versions.labellers(sample.number for sample in learned.values())
        for id_, sample in learned.items():
            if source and source in labellers[sample.number].teacher_sources:
                self._answered_by_source.add(id_)
            if labellers[sample.number].has_person:
                self._labelled_by_person.add(id_)

        self.teacher_ids = set(feedback.ids if feedback.teacher else ())
        """The ids whose labels are the teacher's."""
        # Numbers come from a list for review, which is for people.
        if feedback.teacher is None and not feedback.numbers:
            self.teacher_ids = referrals.keys() | self._answered_by_source
        self.answered_referrals = {
            id_: referral for id_, referral in referrals.items() if id_ in self.teacher_ids
        }

    def may_teacher_relabel(self, id_: str) -> bool:
        """Say whether the teacher may replace a learned sample's label.

        It may if it was asked again or is amending its own answer, unless a person has answered.
        """
        if id_ in self._labelled_by_person:
            return False
        return id_ in self.answered_referrals or id_ in self._answered_by_source

    def without_outranked(self, batches: list[Learn], learner: Learner) -> list[Learn]:
        """Leave out the teacher's labels for new inputs whose duplicate a person has labelled."""
        kept = []
        for batch in batches:
            rows = list(range(len(batch.labels)))
            if not all(batch.corrections):
                is_outranked = self._has_duplicate_by_person(batch.samples, learner)
                rows = [row for row in rows if batch.corrections[row] or not is_outranked[row]]
            if rows:
                kept.append(batch.take(rows))
        return kept

    def _has_duplicate_by_person(self, inputs: Batch, learner: Learner) -> list[bool]:
        """Say which inputs get their answer from a duplicate that a person has labelled."""
        duplicates_by_row = learner.snapshot().binding_duplicates(inputs)
        ids = [id_ for duplicates in duplicates_by_row for id_ in duplicates if id_]
        samples = self._history.index.latest(ids) if ids and self._history.state.capacity else {}
        labellers = self._history.versions.labellers(sample.number for sample in samples.values())

        def is_by_person(id_: str, is_correction: bool) -> bool:
            return labellers[samples[id_].number].has_person if id_ in samples else is_correction

        return [
            any(is_by_person(id_, is_correction) for id_, is_correction in duplicates.items())
            for duplicates in duplicates_by_row
        ]
