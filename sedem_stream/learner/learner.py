"""The learner as its one writer sees it: batches go in, and snapshots come out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.learner.answerer import Answerer
from sedem_stream.learner.device import full_precision, to_device
from sedem_stream.learner.encoder import Encoded
from sedem_stream.learner.inputs import Inputs, read_inputs
from sedem_stream.learner.intake import Rows
from sedem_stream.learner.labels import Vocabulary, read_label, read_labels
from sedem_stream.learner.model import Model
from sedem_stream.learner.reports import Label, Receipt
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.snapshot import Snapshot
from sedem_stream.learner.state import pack, unpack
from sedem_stream.learner.status import Progress, describe_changes


@dataclass(frozen=True)
class Lesson:
    """A batch that has passed every check."""

    inputs: Inputs
    labels: list[Label]
    features: Tensor | None = None

    def __len__(self) -> int:
        return len(self.labels)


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
        self._vocabulary.require_room(labels, self.settings.max_labels)
        return Lesson(inputs, labels, features)

    def learn(self, lesson: Lesson) -> Receipt:
        """If this raises, as it may for lack of memory, the learner must be restored."""
        layout = lesson.inputs.layout
        with self._changing():
            self.samples_seen += len(lesson)
            ids = np.array([self._vocabulary.count(label) for label in lesson.labels])
            rows = Rows(to_device(lesson.inputs.values, self.device), ids)
            new_columns = self._model.intake.widen(layout) if self._model else []
            stream = self._model.intake.outgrown_by(rows) if self._model else rows
            if stream is None:
                changes = self._started.learn(rows, lesson.features, self.samples_seen)
            else:
                self._model = Model.begin(stream, layout, self.settings)
                replayed = len(stream) - len(rows)
                changes = self._model.learn(stream, None, self.samples_seen, replayed)
        events = describe_changes(changes, self._vocabulary.labels)
        return Receipt(self.samples_seen, events, new_columns)

    def forget(self, label: Label) -> None:
        label_id = self._id_of(label)
        with self._changing():
            self._vocabulary.remove(label_id)
            self._started.forget(label_id)

    def rename(self, label: Label, new: Label) -> None:
        """Rename a label. If `new` is a label already, the two become one."""
        label_id = self._id_of(label)
        new = read_label(new, self.settings.max_label_length, "the new label")
        with self._changing():
            if new not in self._vocabulary or (into := self._vocabulary.id_of(new)) == label_id:
                self._vocabulary.rename(label_id, new)
            else:
                self._vocabulary.merge(label_id, into)
                self._started.merge_label(label_id, into)

    def snapshot(self) -> Snapshot:
        """The model as it is now, for any thread to read while learning goes on."""
        if self._snapshot is None:
            answerer = Answerer.of(self._model) if self._model else None
            progress = Progress.of(self.samples_seen, self._vocabulary, self._model)
            self._snapshot = Snapshot(self.settings, self.device, progress, answerer)
        return self._snapshot

    def export(self) -> tuple[Any, dict[str, Tensor]]:
        """The whole state, as a JSON tree and CPU tensors that later learning leaves alone."""
        return pack((self.settings, self.samples_seen, self._vocabulary, self._model))

    @classmethod
    def restore(cls, tree: Any, tensors: dict[str, Tensor], device: torch.device) -> Self:
        # Under a caller's inference mode, the buffer would be made so that it cannot change.
        with torch.inference_mode(False):
            settings, *state = unpack(tree, tensors, device)
        learner = cls(settings, device)
        learner.samples_seen, learner._vocabulary, learner._model = state
        return learner

    @property
    def _started(self) -> Model:
        assert self._model is not None
        return self._model

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Retire the snapshot, and work in the same torch modes whatever the caller's are."""
        self._snapshot = None
        with torch.inference_mode(False), full_precision(self.device):
            yield

    def _id_of(self, label: Label) -> int:
        return self._vocabulary.id_of(read_label(label, self.settings.max_label_length))
