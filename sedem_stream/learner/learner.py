"""The learner as its one writer sees it: batches go in, and snapshots come out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from sedem_client.batch import INPUT, Batch, Table
from sedem_client.results import Event, Label, Receipt
from sedem_client.targets import Target, labels_in
from sedem_stream.device import CPU, Ids, plain_modes
from sedem_stream.features.inputs import Schema, read_batch
from sedem_stream.features.inputs.labels import (
    Vocabulary,
    are_sets,
    read_label,
    read_targets,
    require_one_each,
)
from sedem_stream.features.inputs.schema import JUDGED_ROWS
from sedem_stream.features.inputs.string_windows import StringWindows
from sedem_stream.features.stems.languages import need_multilingual
from sedem_stream.features.stems.wording import Wording
from sedem_stream.learner import label_sets
from sedem_stream.learner.evaluation.status import Statistics
from sedem_stream.learner.events import LoggedEvent, named
from sedem_stream.learner.groups import are_among, places_of
from sedem_stream.learner.inference.fitting import Basis, FitInputs
from sedem_stream.learner.label_sets import UNLABELLED, LabelSets
from sedem_stream.learner.pipeline import Pipeline
from sedem_stream.learner.samples.samples import Samples
from sedem_stream.learner.snapshot import Encoded, Snapshot
from sedem_stream.learner.stream.batcher import StepBatcher
from sedem_stream.learner.stream.rows import Rows
from sedem_stream.settings import AUTO, NGRAMS, NO_TEXT, Settings

State = tuple[Settings, int, Vocabulary, Pipeline | None]

# A batch that decodes to more than this, as a few cells of a wide table may, is learned in parts.
WHOLE_BYTES = 1 << 26
PART_BYTES = 1 << 25
# Past this many cells, a model's first rows are not kept, and how it reads their columns is final.
UNDECIDED_CELLS = 1 << 22


@dataclass(frozen=True)
class LabelledBatch:
    """A batch that has passed every check."""

    schema: Schema
    samples: Batch
    """As sent, with the output of the model's pretrained stems. Accepting them again runs none."""
    parts: Iterable[dict[str, Tensor]]
    """Its inputs, in one part unless they are very large."""
    labels: list[Target]
    wording: Wording
    features: Tensor | None = None
    earlier: Rows | None = None
    """If the batch changes how columns are read, the samples before it, read anew."""


class Learned(NamedTuple):
    receipt: Receipt
    events: list[Event]


class Slack(NamedTuple):
    """So many more samples of these labels would only wait for their step, and move the prior."""

    labels: set[Label]
    samples: int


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

    def __init__(
        self, settings: Settings, device: torch.device = CPU, schema: Schema | None = None
    ) -> None:
        """With no `schema`, the first samples decide it."""
        self.settings, self.device, self._given_schema = settings, device, schema
        self.samples_seen = 0
        # They hold samples' strings, and so must go with the learner when a rebuild erases some.
        self.string_windows = StringWindows()
        self._vocabulary = Vocabulary()
        self._pipeline: Pipeline | None = None
        self._snapshot: Snapshot | None = None

    @classmethod
    def from_state(cls, state: State, device: torch.device) -> Self:
        learner = cls(state[0], device)
        _, learner.samples_seen, learner._vocabulary, learner._pipeline = state
        if learner._pipeline:
            learner._pipeline.use_names(learner._vocabulary.labels)
        return learner

    @property
    def state(self) -> State:
        """All that there is to store. Learning changes it."""
        return self.settings, self.samples_seen, self._vocabulary, self._pipeline

    @property
    def needs_multilingual(self) -> bool:
        """Whether it chose the English encoder, and has since learned texts in other languages."""
        if self.settings.text_stem != AUTO or not self._pipeline:
            return False
        return need_multilingual(self._pipeline.are_foreign)

    @property
    def vocabulary(self) -> Vocabulary:
        return self._vocabulary

    @property
    def schema(self) -> Schema | None:
        return self._pipeline.batcher.schema if self._pipeline else None

    @property
    def kept(self) -> Samples | None:
        """The samples in its store, which lacks those that wait for their step."""
        return self._pipeline.mixture.store.samples if self._pipeline else None

    @property
    def basis(self) -> Basis | None:
        """It is another whenever a fit has fallen due."""
        return self._pipeline.basis if self._pipeline else None

    @property
    def fit_inputs(self) -> FitInputs | None:
        """What its sources are fitted on, if it has any."""
        return self._pipeline.fit_inputs if self._pipeline else None

    def take_fit_from(self, other: "Learner") -> None:
        """Share the fit of a learner whose `fit_inputs` are the same, bit for bit."""
        self._snapshot = None
        self._started.take_fit_from(other._started)

    def accept(self, x: Any, labels: Any, encoded: Encoded | None = None) -> LabelledBatch:
        """Check a batch, or refuse it whole. Learn the result before accepting another.

        What a snapshot has `encoded` of `x` saves time, and changes nothing.
        """
        settings, batcher = self.settings, self._batcher
        batch = encoded.samples if encoded else read_batch(x, settings)
        schema = self._schema_for(batch)
        labels = self.accept_labels(labels, len(batch), batch.reading)
        with plain_modes(self.device):
            batch, earlier = schema.embedded(batch, settings), self._read_anew(schema)
        encoder = batcher.encoder if batcher and schema.reads_as(batcher.schema) else None
        if encoded and encoder and encoded.encoder is encoder:
            wording = schema.wording(batch, settings)
            return LabelledBatch(schema, batch, [encoded.inputs], labels, wording, encoded.features)
        parts = _decoded(batch, schema, settings)
        wording = schema.wording(batch, settings)
        return LabelledBatch(schema, batch, parts, labels, wording, earlier=earlier)

    def check(self, x: Any, labels: Any) -> None:
        """Refuse a first batch that `accept` would, without running a pretrained stem on it."""
        settings, batch = self.settings, read_batch(x, self.settings)
        if self._schema_for(batch).embeds:
            # Its shapes have passed. Stems that cost nothing can read its values.
            text_stem = NO_TEXT if settings.text_stem == NO_TEXT else NGRAMS
            settings = replace(
                settings,
                stem="pixels",
                text_stem=text_stem,
                ngram_features=1,
                max_vector_width=1 << 20,
            )
        Learner(settings, self.device).accept(batch, labels)

    def learn(
        self, batch: LabelledBatch, ids: Sequence[str] = (), corrections: Sequence[bool] = ()
    ) -> Learned:
        """Learn a batch. `corrections` says which of its labels came by feedback or relabelling.

        If this raises, as it may for lack of memory, the learner must be restored.
        """
        events, start = [], 0
        with self._changing():
            if isinstance(batch.labels[0], tuple) and self._pipeline is None:
                self._become_multi_label()
            new_columns, table = self._adopt(batch), self._table_to_keep(batch)
            for inputs in batch.parts:
                rows = slice(start, start := start + len(next(iter(inputs.values()))))
                labels, sets = self._encoded(batch.labels[rows], self._vocabulary.count)
                names, cells = np.array(ids[rows], object), table and table[rows]
                is_correction = np.array(corrections[rows], bool)
                wording = batch.wording[rows]
                named_rows = Rows(
                    labels, inputs, batch.features, names, cells, is_correction, wording, sets
                )
                events += self._learn_rows(named_rows, batch.schema)
        receipt = Receipt(self.samples_seen, new_columns=new_columns)
        return Learned(receipt, named(events, self._vocabulary.labels))

    def read_labels(self, labels: Any, rows: int, reading: Iterable[str] = ()) -> list[Target]:
        """Check labels for so many samples, and return them as sets if the model is multi-label.

        A first batch makes it so, if a sample has several or its `reading` says that one may.
        """
        settings = self.settings
        targets = read_targets(labels, rows, settings.max_label_length)
        if self._pipeline is None and not settings.multi_label and are_sets(targets, reading):
            settings = replace(settings, multi_label=True)
        if settings.multi_label:
            return list(map(labels_in, targets))
        require_one_each(targets)
        return targets

    def accept_labels(self, labels: Any, rows: int, reading: Iterable[str] = ()) -> list[Target]:
        """Read labels for so many samples, or refuse them if the model has no room for them."""
        targets = self.read_labels(labels, rows, reading)
        self._vocabulary.require_room(targets, self.settings.max_labels)
        return targets

    def amend(
        self, ids: list[str], labels: list[Target], into: list[Target] | None, samples: Batch | None
    ) -> None:
        """Give learned samples other labels, or with None drop them, as nearly as can be at once.

        With their inputs, it comes nearer. Only learning the stream again is exact.
        """
        vocabulary, batcher = self._vocabulary, self._started.batcher
        with self._changing():
            inputs = batcher.schema.read(samples, self.settings) if samples else {}
            features = batcher.encoder(inputs) if samples else None
            old, old_sets = self._encoded(labels, vocabulary.discount)
            rows = Rows(old, inputs, features, np.array(ids, object), label_sets=old_sets)
            if samples:
                rows = replace(rows, wording=batcher.schema.wording(samples, self.settings))
            if self.settings.multi_label:
                rows = self._with_kept_leads(rows)
            if into is None:
                self._started.amend(rows, None)
                self.samples_seen -= len(ids)
            else:
                new, new_sets = self._encoded(into, vocabulary.count)
                self._started.amend(rows, Rows(new, label_sets=new_sets))
        for label in sorted({vocabulary.id_of(each) for old in labels for each in labels_in(old)}):
            if not vocabulary.counts[label]:
                self.forget(vocabulary.labels[label])

    def forget(self, label: Label) -> None:
        label_id = self._id_of(label)
        with self._changing():
            self._vocabulary.remove(label_id)
            if self.settings.multi_label:
                self._started.replace_in_sets(label_id, None)
                return
            self._started.forget(label_id)
            if not self._vocabulary.labels:
                self._started.batcher.start_with(None)

    def rename(self, label: Label, new: Label) -> None:
        """Rename a label. If `new` is a label already, the two become one."""
        label_id = self._id_of(label)
        new = read_label(new, self.settings.max_label_length, "the new label")
        with self._changing():
            if new not in self._vocabulary or (into := self._vocabulary.id_of(new)) == label_id:
                self._vocabulary.rename(label_id, new)
                self._started.use_names(self._vocabulary.labels)
            elif self.settings.multi_label:
                self._merge_in_sets(label_id, into)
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

    def _become_multi_label(self) -> None:
        self.settings = replace(self.settings, multi_label=True)
        self._vocabulary.next_id = UNLABELLED + 1

    def _encoded(
        self, targets: list[Target], id_of: Callable[[Label], int]
    ) -> tuple[Ids, LabelSets]:
        """Turn each target into its label's id or, for a set, its lead label's and all of them."""
        counts, leads, sets = self._vocabulary.counts, [], []
        for target in targets:
            if isinstance(target, tuple):
                ids = list(map(id_of, target))
                sets.append(ids)
                leads.append(min(ids, key=counts.__getitem__, default=UNLABELLED))
            else:
                leads.append(id_of(target))
        return np.array(leads, np.int64), label_sets.packed(sets)

    def _with_kept_leads(self, rows: Rows) -> Rows:
        """Give samples the lead labels that they were learned under, if they are still kept."""
        kept = self._started.kept_labels()
        is_kept, leads = are_among(rows.ids, kept.ids), rows.labels.copy()
        leads[is_kept] = kept.labels[places_of(rows.ids[is_kept], kept.ids)]
        return replace(rows, labels=leads)

    def _merge_in_sets(self, label: int, into: int) -> None:
        """Merge two labels. A kept sample that has both counts once, and the rest at a rebuild."""
        both = np.array(sorted([label, into]))
        has_each = label_sets.as_matrix(self._started.kept_labels().label_sets, both)
        self._vocabulary.merge(label, into, overlap=int(has_each.all(1).sum()))
        self._started.replace_in_sets(label, into)

    def slack(self) -> Slack:
        """Only a table has any, since other inputs are answered by their copies at once."""
        pipeline, settings = self._pipeline, self.settings
        if pipeline is None or settings.prior == "recent" or settings.multi_label:
            return Slack(set(), 0)
        if not pipeline.batcher.encoder.is_table or pipeline.batcher.fitted_on < settings.warmup:
            return Slack(set(), 0)
        labels = {self._vocabulary.labels[id_] for id_ in pipeline.for_inference().mature_labels}
        layouts = pipeline.batcher.schema.fields.values()
        in_one_batch = settings.max_batch_values // sum(each.values_per_row for each in layouts)
        return Slack(labels, min(pipeline.samples_until_step - 1, in_one_batch))

    def _schema_for(self, batch: Batch) -> Schema:
        """The one that admits `batch`; or refuse its shape."""
        if batcher := self._batcher:
            schema = batcher.schema
            if batcher.is_undecided and (table := schema.table_of(batch)):
                earlier = batcher.warmup.table if batcher.warmup else None
                if _cells_of(earlier, table[:JUDGED_ROWS]) <= UNDECIDED_CELLS:
                    schema = schema.revised(earlier, table, self.settings, self.device)
        else:
            schema = self._given_schema or Schema.of(batch, self.settings, self.device)
        return schema.admit(batch, self.settings, may_grow=True)

    def _read_anew(self, schema: Schema) -> Rows | None:
        batcher = self._batcher
        if not (batcher and (rows := batcher.warmup)) or schema.reads_as(batcher.schema):
            return None
        assert rows.table
        kept = {name: rows.inputs[name] for name in schema.fields.keys() & rows.inputs.keys()}
        kept.pop(INPUT, None)
        samples = schema.embedded(Batch.of(rows.table), self.settings, but=kept)
        inputs = kept | schema.read(samples, self.settings, but=kept)
        return replace(rows, inputs=inputs, wording=schema.wording(samples, self.settings))

    def _adopt(self, batch: LabelledBatch) -> tuple[str, ...]:
        """Take on the batch's schema, and name the columns that it adds."""
        if not (batcher := self._batcher):
            return ()
        if batch.schema.reads_as(batcher.schema):
            return self._started.widen(batch.schema)
        batcher.start_with(batch.earlier)
        known = set(batcher.schema.columns)
        return tuple(column for column in batch.schema.columns if column not in known)

    def _table_to_keep(self, batch: LabelledBatch) -> Table | None:
        batcher, schema = self._batcher, batch.schema
        earlier = batcher.warmup.table if batcher and batcher.warmup else None
        is_early = len(earlier or ()) + len(batch.labels) < self.settings.warmup
        if not is_early or (not batcher.is_undecided if batcher else self._given_schema):
            return None
        if not (table := schema.table_of(batch.samples)):
            return None
        table = table.without(schema.columns_of("photo", "embedding"))
        return table if _cells_of(earlier, table) <= UNDECIDED_CELLS else None

    def _learn_rows(self, rows: Rows, schema: Schema) -> list[LoggedEvent]:
        self.samples_seen += len(rows)
        stream = self._pipeline.batcher.outgrown_by(rows) if self._pipeline else rows
        if stream is None:
            return self._started.learn(rows, self.samples_seen)
        self._pipeline = Pipeline.begin(stream, schema, self.settings, self.device)
        self._pipeline.use_names(self._vocabulary.labels)
        return self._pipeline.learn(stream, self.samples_seen, replayed=len(stream) - len(rows))

    @property
    def _batcher(self) -> StepBatcher | None:
        return self._pipeline.batcher if self._pipeline else None

    @property
    def _started(self) -> Pipeline:
        assert self._pipeline is not None
        return self._pipeline

    def _changing(self) -> AbstractContextManager[None]:
        """Retire the snapshot, and work in the same torch modes whatever the caller's are."""
        self._snapshot = None
        return plain_modes(self.device)

    def _id_of(self, label: Label) -> int:
        return self._vocabulary.id_of(read_label(label, self.settings.max_label_length))


def _cells_of(earlier: Table | None, table: Table) -> int:
    """Once they are joined."""
    columns = {*table.columns, *(earlier.columns if earlier else ())}
    return (len(earlier or ()) + len(table)) * len(columns)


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
