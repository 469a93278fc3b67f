"""The learner as its one writer sees it: batches go in, and snapshots come out."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.errors import LimitExceeded
from sedem_stream.learner.device import to_device
from sedem_stream.learner.encoder import Encoded
from sedem_stream.learner.history import Change
from sedem_stream.learner.inputs import Inputs, read_inputs
from sedem_stream.learner.intake import Intake, Rows
from sedem_stream.learner.labels import Vocabulary, read_label, read_labels
from sedem_stream.learner.mixture import Mixture
from sedem_stream.learner.reports import Label, Receipt
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.snapshot import Snapshot
from sedem_stream.learner.state import pack, stored, unpack
from sedem_stream.learner.status import Progress, describe_changes


@dataclass(frozen=True)
class Lesson:
    """A batch that has passed every check."""

    inputs: Inputs
    labels: list[Label]
    features: Tensor | None = None

    def __len__(self) -> int:
        return len(self.labels)


@stored
@dataclass
class Model:
    """What exists once a first batch has fixed the kind of input."""

    intake: Intake
    mixture: Mixture


class Learner:
    """Not thread safe. How samples are batched changes the model by rounding errors alone."""

    def __init__(self, settings: Settings, device: torch.device) -> None:
        self.settings, self.device = settings, device
        self.samples_seen = 0
        self._vocabulary = Vocabulary()
        self._model: Model | None = None
        self._snapshot: Snapshot | None = None

    def accept(self, x: Any, labels: Any, encoded: Encoded | None = None) -> Lesson:
        """Check a batch, or refuse it whole. Learn the lesson before accepting another.

        What a snapshot has `encoded` of `x` saves time, and changes nothing.
        """
        features = None
        if encoded and self._model and encoded.encoder is self._model.intake.encoder:
            x, features = encoded.inputs, encoded.features
        layout = self._model.intake.layout if self._model else None
        inputs = read_inputs(x, layout, self.settings, may_grow=True)
        labels = read_labels(labels, len(inputs), self.settings.max_label_length)
        new = list(
            {str(label): label for label in labels if label not in self._vocabulary}.values()
        )
        room = self.settings.max_labels - len(self._vocabulary.labels)
        if len(new) > room:
            raise LimitExceeded(
                f"label {new[room]!r} of row {labels.index(new[room])} is past the limit of "
                f"{self.settings.max_labels} labels; forget one, or raise max_labels"
            )
        return Lesson(inputs, labels, features)

    def learn(self, lesson: Lesson) -> Receipt:
        """If this raises, as it may for lack of memory, the learner must be restored."""
        self._snapshot, before = None, self.samples_seen
        self.samples_seen += len(lesson)
        ids = np.array([self._vocabulary.count(label) for label in lesson.labels])
        rows = Rows(to_device(lesson.inputs.values, self.device), ids)
        layout, features = lesson.inputs.layout, lesson.features

        new_columns = self._model.intake.widen(layout) if self._model else []
        replay = self._model.intake.outgrown_by(rows) if self._model else rows
        if replay is not None:
            rows, features, intake = replay, None, Intake.begin(replay, layout, self.settings)
            mixture = Mixture.blank(intake.encoder.shape, self.settings, self.device)
            self._model = Model(intake, mixture)
        assert self._model is not None

        mixture, changes = self._model.mixture, list[Change]()
        for step, still_to_come in self._model.intake.steps(rows, features, mixture.step_length):
            seen, earlier = self.samples_seen - still_to_come, mixture.history
            mixture.learn(step.values, step.labels, seen - len(step))
            if seen > before:
                changes += mixture.history.since(earlier)
        events = describe_changes(changes, self._vocabulary.labels)
        return Receipt(self.samples_seen, events, new_columns)

    def forget(self, label: Label) -> None:
        label_id = self._id_of(label)
        assert self._model is not None
        self._snapshot = None
        self._vocabulary.remove(label_id)
        self._model.intake.relabel(label_id, None)
        self._model.mixture.forget(label_id)

    def rename(self, label: Label, new: Label) -> None:
        """Rename a label. If `new` is a label already, the two become one."""
        label_id = self._id_of(label)
        new = read_label(new, self.settings.max_label_length, "the new label")
        assert self._model is not None
        self._snapshot = None
        if new not in self._vocabulary or (into := self._vocabulary.id_of(new)) == label_id:
            self._vocabulary.rename(label_id, new)
            return
        self._vocabulary.merge(label_id, into)
        self._model.intake.relabel(label_id, into)
        self._model.mixture.merge_label(label_id, into)

    def snapshot(self) -> Snapshot:
        """The model as it is now, for any thread to read while learning goes on."""
        if self._snapshot is None:
            intake, mixture = vars(self._model).values() if self._model else (None, None)
            progress = Progress.of(self.samples_seen, self._vocabulary, mixture)
            self._snapshot = Snapshot.of(self.settings, self.device, progress, intake, mixture)
        return self._snapshot

    def export(self) -> tuple[Any, dict[str, Tensor]]:
        """The whole state, as a JSON tree and CPU tensors that later learning leaves alone."""
        return pack((self.settings, self.samples_seen, self._vocabulary, self._model))

    @classmethod
    def restore(cls, tree: Any, tensors: dict[str, Tensor], device: torch.device) -> Self:
        settings, *state = unpack(tree, tensors, device)
        learner = cls(settings, device)
        learner.samples_seen, learner._vocabulary, learner._model = state
        return learner

    def _id_of(self, label: Label) -> int:
        return self._vocabulary.id_of(read_label(label, self.settings.max_label_length))
