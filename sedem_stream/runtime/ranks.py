"""Whose word a feedback is, and whether it counts. People outrank the teacher."""

from collections.abc import Mapping

from sedem_client.batch import Batch
from sedem_stream.learner import Learner
from sedem_stream.runtime.requests import Feedback
from sedem_stream.store.changes import Learn
from sedem_stream.store.history.index import Entry
from sedem_stream.store.model_store import ModelStore
from sedem_stream.store.waiting import WaitingInput


class Ranks:
    """Of one feedback. `inputs` are waiting and `known` are learned, both by id."""

    def __init__(
        self,
        feedback: Feedback,
        source: str,
        inputs: Mapping[str, WaitingInput],
        known: Mapping[str, Entry],
        store: ModelStore,
    ) -> None:
        self._history = store.history
        referrals = {
            id_: referral
            for id_, referral in store.referrals.find(feedback.ids).items()
            if id_ not in inputs or inputs[id_].arrival == referral.arrival
        }
        speakers = self._history.writes.speakers(entry.number for entry in known.values())
        self._own = {
            id_
            for id_, entry in known.items()
            if source and source in speakers[entry.number].teachers
        }
        self._by_people = {id_ for id_, entry in known.items() if speakers[entry.number].has_person}

        self.teachers = set(feedback.ids if feedback.teacher else ())
        """The ids whose labels are the teacher's."""
        # Numbers come from a list for review, which is for people.
        if feedback.teacher is None and not feedback.numbers:
            self.teachers = referrals.keys() | self._own
        self.referrals = {id_: referrals[id_] for id_ in self.teachers & referrals.keys()}
        """Those that the feedback closes."""

    def may_amend(self, id_: str) -> bool:
        """Say whether the teacher may replace a sample's label.

        Unless it was asked again or is amending its own answer, somebody else has answered first.
        """
        return id_ not in self._by_people and (id_ in self.referrals or id_ in self._own)

    def without_outranked(self, batches: list[Learn], learner: Learner) -> list[Learn]:
        """Leave out the teacher's labels for new inputs of which a person has labelled a copy."""
        kept = []
        for batch in batches:
            rows = list(range(len(batch.labels)))
            if not all(batch.corrections):
                is_settled = self._are_copies_of_peoples(batch.samples, learner)
                rows = [row for row in rows if batch.corrections[row] or not is_settled[row]]
            if rows:
                kept.append(batch.take(rows))
        return kept

    def _are_copies_of_peoples(self, samples: Batch, learner: Learner) -> list[bool]:
        """Say which inputs are answered by a label that a person gave to a copy, under any id."""
        copies = learner.snapshot().binding_copies(samples)
        ids = [id_ for each in copies for id_ in each if id_]
        entries = self._history.index.latest(ids) if ids and self._history.state.capacity else {}
        speakers = self._history.writes.speakers(entry.number for entry in entries.values())

        def is_persons(id_: str, is_correction: bool) -> bool:
            return speakers[entries[id_].number].has_person if id_ in entries else is_correction

        return [any(map(is_persons, each, each.values())) for each in copies]
