"""The learner as its one writer sees it: batches go in, and snapshots come out."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from sedem_client.batch import Batch
from sedem_client.results import Event, Label, Receipt
from sedem_stream.learner.device import CPU, full_precision, to_device
from sedem_stream.learner.evaluation.status import Statistics
from sedem_stream.learner.events import LoggedEvent, named
from sedem_stream.learner.inputs import Schema, read_batch
from sedem_stream.learner.inputs.labels import Vocabulary, read_label, read_labels
from sedem_stream.learner.pipeline import Pipeline
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.snapshot import Encoded, Snapshot
from sedem_stream.learner.stream.rows import Rows

State = tuple[Settings, int, Vocabulary, Pipeline | None]

# A batch that decodes to more than this, as a few cells of a wide table may, is learned in parts.
WHOLE_BYTES = 1 << 26
PART_BYTES = 1 << 25


@dataclass(frozen=True)
class LabelledBatch:
    """A batch that has passed every check."""

    schema: Schema
    parts: Iterable[dict[str, Tensor]]
    """Its inputs, in one part unless they are very large."""
    labels: list[Label]
    features: Tensor | None = None


class Learned(NamedTuple):
    receipt: Receipt
    events: list[Event]


class Learner:
    """Not thread safe. How samples are batched changes the model by rounding errors alone.

    >>> learner = Learner(Settings())
    >>> batch = learner.accept([[0.0, 0.1], [5.0, 5.1]], ["low", "high"])
    >>> learner.learn(batch).receipt.samples_seen
    2
    >>> learner.snapshot().predict([[4.9, 5.0]]).labels
    ['high']

    Ye and Bors, "Self-Evolved Dynamic Expansion Model for Task-Free Continual Learning", ICCV 2023.
    """

    def __init__(self, settings: Settings, device: torch.device = CPU) -> None:
        self.settings, self.device = settings, device
        self.samples_seen = 0
        self._vocabulary = Vocabulary()
        self._pipeline: Pipeline | None = None
        self._snapshot: Snapshot | None = None

    @classmethod
    def from_state(cls, state: State, device: torch.device) -> Self:
        learner = cls(state[0], device)
        _, learner.samples_seen, learner._vocabulary, learner._pipeline = state
        return learner

    @property
    def state(self) -> State:
        """All that there is to store. Learning changes it."""
        return self.settings, self.samples_seen, self._vocabulary, self._pipeline

    def accept(self, x: Any, labels: Any, encoded: Encoded | None = None) -> LabelledBatch:
        """Check a batch, or refuse it whole. Learn the result before accepting another.

        What a snapshot has `encoded` of `x` saves time, and changes nothing.
        """
        settings, batcher = self.settings, self._pipeline and self._pipeline.batcher
        batch = read_batch(x, settings)
        schema = batcher.schema if batcher else Schema.of(batch, settings)
        schema = schema.admit(batch, settings, may_grow=True)
        labels = self.accept_labels(labels, len(batch))
        if encoded and batcher and encoded.encoder is batcher.encoder:
            return LabelledBatch(schema, [encoded.inputs], labels, encoded.features)
        return LabelledBatch(schema, _decoded(batch, schema, settings), labels)

    def learn(self, batch: LabelledBatch, ids: Sequence[str] = ()) -> Learned:
        """If this raises, as it may for lack of memory, the learner must be restored."""
        events, start = [], 0
        with self._changing():
            new_columns = self._pipeline.batcher.widen(batch.schema) if self._pipeline else ()
            for part in batch.parts:
                inputs = {name: to_device(values, self.device) for name, values in part.items()}
                rows = slice(start, start := start + len(next(iter(part.values()))))
                labels = np.array([self._vocabulary.count(label) for label in batch.labels[rows]])
                named_rows = Rows(labels, inputs, batch.features, np.array(ids[rows], object))
                events += self._learn_rows(named_rows, batch.schema)
        receipt = Receipt(self.samples_seen, new_columns=new_columns)
        return Learned(receipt, named(events, self._vocabulary.labels))

    def accept_labels(self, labels: Any, rows: int) -> list[Label]:
        """Check labels for so many samples, or refuse them."""
        checked = read_labels(labels, rows, self.settings.max_label_length)
        self._vocabulary.require_room(checked, self.settings.max_labels)
        return checked

    def amend(
        self, ids: list[str], labels: list[Label], into: list[Label] | None, samples: Batch | None
    ) -> None:
        """Give learned samples other labels, or with None drop them, as nearly as can be at once.

        With their inputs, it comes nearer. Only learning the stream again is exact.
        """
        vocabulary, batcher, features = self._vocabulary, self._started.batcher, None
        with self._changing():
            if samples:
                inputs = batcher.schema.read(samples, self.settings).items()
                features = batcher.encoder({k: to_device(v, self.device) for k, v in inputs})
            old = np.array([vocabulary.discount(label) for label in labels])
            new = None if into is None else np.array([vocabulary.count(label) for label in into])
            self._started.amend(Rows(old, {}, features, np.array(ids, object)), new)
            self.samples_seen -= len(ids) if into is None else 0
        for label in sorted(set(old.tolist())):
            if not vocabulary.counts[label]:
                self.forget(vocabulary.labels[label])

    def forget(self, label: Label) -> None:
        label_id = self._id_of(label)
        with self._changing():
            self._vocabulary.remove(label_id)
            self._started.forget(label_id)
            if not self._vocabulary.labels:
                self._started.batcher.start_over()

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
            model = self._pipeline.for_inference() if self._pipeline else None
            statistics = Statistics.of(self.samples_seen, self._vocabulary, self._pipeline)
            self._snapshot = Snapshot(self.settings, self.device, statistics, model)
        return self._snapshot

    def _learn_rows(self, rows: Rows, schema: Schema) -> list[LoggedEvent]:
        self.samples_seen += len(rows)
        stream = self._pipeline.batcher.outgrown_by(rows) if self._pipeline else rows
        if stream is None:
            return self._started.learn(rows, self.samples_seen)
        self._pipeline = Pipeline.begin(stream, schema, self.settings)
        return self._pipeline.learn(stream, self.samples_seen, replayed=len(stream) - len(rows))

    @property
    def _started(self) -> Pipeline:
        assert self._pipeline is not None
        return self._pipeline

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Retire the snapshot, and work in the same torch modes whatever the caller's are."""
        self._snapshot = None
        with torch.inference_mode(False), full_precision(self.device):
            yield

    def _id_of(self, label: Label) -> int:
        return self._vocabulary.id_of(read_label(label, self.settings.max_label_length))


def _decoded(batch: Batch, schema: Schema, settings: Settings) -> Iterable[dict[str, Tensor]]:
    if len(batch) * schema.bytes_per_row <= WHOLE_BYTES:
        return [schema.read(batch, settings)]
    rows = max(PART_BYTES // schema.bytes_per_row, 1)

    def parts() -> Iterator[dict[str, Tensor]]:
        for start in range(0, len(batch), rows):
            yield schema.read(batch[start : start + rows], settings, start)

    for _ in parts():
        pass  # A bad value anywhere refuses the batch before any of it is learned.
    return parts()
