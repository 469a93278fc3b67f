"""The learner as its one writer sees it: batches go in, and snapshots come out."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from sedem_client.batch import Batch, Table
from sedem_client.results import Event, Label, Receipt
from sedem_client.targets import Target, labels_in
from sedem_stream.device import CPU, training_modes
from sedem_stream.features.inputs import Schema, read_batch
from sedem_stream.features.inputs.labels import (
    Vocabulary,
    is_multi_label,
    read_label,
    read_targets,
    require_one_each,
)
from sedem_stream.features.inputs.string_windows import StringWindows
from sedem_stream.features.stems.languages import need_multilingual
from sedem_stream.learner import label_sets
from sedem_stream.learner.evaluation.status import StatusInputs
from sedem_stream.learner.events import LoggedEvent, public_events
from sedem_stream.learner.inference.fitting import Basis, FitInputs
from sedem_stream.learner.pipeline import Pipeline
from sedem_stream.learner.samples.samples import Samples
from sedem_stream.learner.snapshot import Encoded, Snapshot
from sedem_stream.learner.stream.admission import Admission, LabelledBatch, decode_in_parts
from sedem_stream.learner.stream.batcher import StepBatcher
from sedem_stream.learner.stream.rows import Rows
from sedem_stream.settings import AUTO, NGRAMS, NO_TEXT, Settings

State = tuple[Settings, int, Vocabulary, Pipeline | None]


class LearnResult(NamedTuple):
    """What learning one batch did."""

    receipt: Receipt
    events: list[Event]


class Slack(NamedTuple):
    """This many more samples of these labels would only wait for their step, and move the prior."""

    labels: set[Label]
    samples: int


class Learner:
    """Learns labelled batches, one after another. It is not thread safe.

    Learning has two calls, so that a refused batch changes nothing: `accept` checks it, and `learn`
    takes the result. How samples are batched changes the model by rounding errors alone.

    Args:
        settings: The preset, with any changes.
        device: Where features and weights live.
        schema: The kind of input. By default the first samples decide it.

    Example:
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
        self.settings = settings
        self.device = device
        self.samples_seen = 0
        # These hold samples' strings, so they must go with the learner when a rebuild erases some.
        self.string_windows = StringWindows()
        self._given_schema = schema
        self._vocabulary = Vocabulary()
        self._pipeline: Pipeline | None = None
        self._snapshot: Snapshot | None = None

    @classmethod
    def from_state(cls, state: State, device: torch.device) -> Self:
        """Restore a learner from its `state`."""
        settings, samples_seen, vocabulary, pipeline = state
        learner = cls(settings, device)
        learner.samples_seen = samples_seen
        learner._vocabulary = vocabulary
        learner._pipeline = pipeline
        if pipeline:
            pipeline.use_names(vocabulary.labels)
        return learner

    @property
    def state(self) -> State:
        """Return all that there is to store. It is no copy, so learning changes it."""
        return self.settings, self.samples_seen, self._vocabulary, self._pipeline

    def snapshot(self) -> Snapshot:
        """Freeze the model as it is now, for any thread to read while learning goes on."""
        if self._snapshot is None:
            model = self._pipeline.for_inference() if self._pipeline else None
            statistics = StatusInputs.of(self.samples_seen, self._vocabulary, self._pipeline)
            self._snapshot = Snapshot(self.settings, self.device, statistics, model)
        return self._snapshot

    # Checking a batch. None of these changes the learner.

    def accept(self, x: Any, labels: Any, encoded: Encoded | None = None) -> LabelledBatch:
        """Check a batch, or refuse it whole. Learn the result before accepting another.

        Args:
            x: The samples, in any form that the client takes.
            labels: A label, or a set of labels, for each sample.
            encoded: What `Snapshot.encode` made of `x`. It saves time, and changes nothing.
        """
        admission = self._admission
        batch = encoded.samples if encoded else read_batch(x, self.settings)
        schema = admission.schema_for(batch)
        targets = self.accept_labels(labels, len(batch), batch.reading)
        with training_modes(self.device):
            batch = schema.embedded(batch, self.settings)
            earlier = admission.reread_warmup(schema)

        if encoded and self._is_current(encoded, schema):
            parts: Iterable[dict[str, torch.Tensor]] = [encoded.inputs]
            features = encoded.features
        else:
            parts = decode_in_parts(batch, schema, self.settings)
            features = None
        wording = schema.wording(batch, self.settings)
        return LabelledBatch(schema, batch, parts, targets, wording, features, earlier)

    def check(self, x: Any, labels: Any) -> None:
        """Refuse a first batch that `accept` would refuse, without running a pretrained stem."""
        settings = self.settings
        batch = read_batch(x, settings)
        if self._admission.schema_for(batch).embeds:
            # Its shapes have passed, so stems that cost nothing can check its values.
            settings = replace(
                settings,
                stem="pixels",
                text_stem=NO_TEXT if settings.text_stem == NO_TEXT else NGRAMS,
                ngram_features=1,
                max_vector_width=1 << 20,
            )
        Learner(settings, self.device).accept(batch, labels)

    def read_labels(self, labels: Any, rows: int, reading: Iterable[str] = ()) -> list[Target]:
        """Check the labels of `rows` samples, and return them as sets if the model is multi-label.

        A first batch makes it so, if a sample has several or its `reading` says that one may.
        """
        targets = read_targets(labels, rows, self.settings.max_label_length)
        is_first_batch = self._pipeline is None
        if self.settings.multi_label or (is_first_batch and is_multi_label(targets, reading)):
            return [labels_in(target) for target in targets]
        require_one_each(targets)
        return targets

    def accept_labels(self, labels: Any, rows: int, reading: Iterable[str] = ()) -> list[Target]:
        """Read labels as `read_labels` does, and refuse them if the model has no room for them."""
        targets = self.read_labels(labels, rows, reading)
        self._vocabulary.require_room(targets, self.settings.max_labels)
        return targets

    # Changing the model.

    def learn(
        self, batch: LabelledBatch, ids: Sequence[str] = (), corrections: Sequence[bool] = ()
    ) -> LearnResult:
        """Learn a batch. If this raises, as it may for lack of memory, restore the learner.

        Args:
            batch: The result of the latest call to `accept`.
            ids: The samples' ids, by which `amend` finds them.
            corrections: Whether each label came by feedback or by a relabelling.
        """
        events = []
        with self._changing():
            if self._pipeline is None and isinstance(batch.labels[0], tuple):
                self.settings = replace(self.settings, multi_label=True)
                self._vocabulary.next_id = label_sets.UNLABELLED + 1
            new_columns = self._adopt_schema(batch)
            table = self._admission.table_to_keep(batch)
            for rows in self._rows_of(batch, table, ids, corrections):
                events += self._learn_rows(rows, batch.schema)
        receipt = Receipt(self.samples_seen, new_columns=new_columns)
        return LearnResult(receipt, public_events(events, self._vocabulary.labels))

    def amend(
        self, ids: list[str], labels: list[Target], into: list[Target] | None, samples: Batch | None
    ) -> None:
        """Relabel or drop learned samples, as nearly as can be done at once.

        Only a rebuild, which learns the stream again, is exact.

        Args:
            ids: The samples' ids.
            labels: The labels that they have now.
            into: Their new labels, or None to drop them.
            samples: Their inputs. With these, samples that have left the store are reached too.
        """
        vocabulary = self._vocabulary
        with self._changing():
            rows = self._learned_rows(ids, labels, samples)
            if into is None:
                self._started.amend(rows, None)
                self.samples_seen -= len(ids)
            else:
                leads, sets = label_sets.encode(into, vocabulary.count, vocabulary.counts)
                self._started.amend(rows, Rows(leads, label_sets=sets))
        old_labels = {vocabulary.id_of(label) for target in labels for label in labels_in(target)}
        for label_id in sorted(old_labels):
            if not vocabulary.counts[label_id]:
                self.forget(vocabulary.labels[label_id])

    def forget(self, label: Label) -> None:
        """Stop answering with a label. Its samples go too, unless the model is multi-label."""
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
        vocabulary = self._vocabulary
        label_id = self._id_of(label)
        new = read_label(new, self.settings.max_label_length, "the new label")
        into = vocabulary.id_of(new) if new in vocabulary else label_id
        with self._changing():
            if into == label_id:
                vocabulary.rename(label_id, new)
                self._started.use_names(vocabulary.labels)
            elif self.settings.multi_label:
                # A kept sample that has both labels counts once now, and any other at a rebuild.
                sets = self._started.kept_labels().label_sets
                vocabulary.merge(label_id, into, label_sets.count_with_both(sets, label_id, into))
                self._started.replace_in_sets(label_id, into)
            else:
                vocabulary.merge(label_id, into)
                self._started.merge_label(label_id, into)

    def take_fit_from(self, other: "Learner") -> None:
        """Share the fit of a learner whose `fit_inputs` are the same, bit for bit."""
        self._snapshot = None
        self._started.take_fit_from(other._started)

    # What the writer may ask between batches.

    @property
    def vocabulary(self) -> Vocabulary:
        return self._vocabulary

    @property
    def schema(self) -> Schema | None:
        return self._pipeline.batcher.schema if self._pipeline else None

    @property
    def kept(self) -> Samples | None:
        """Return the samples in the store, which lacks those that wait for their step."""
        return self._pipeline.mixture.store.samples if self._pipeline else None

    @property
    def basis(self) -> Basis | None:
        """Return the basis of the current fit. It is a new object whenever a fit falls due."""
        return self._pipeline.basis if self._pipeline else None

    @property
    def fit_inputs(self) -> FitInputs | None:
        """Return what the sources are fitted on, if the model has any."""
        return self._pipeline.fit_inputs if self._pipeline else None

    @property
    def needs_multilingual(self) -> bool:
        """Say whether it chose the English encoder, and has since learned other languages."""
        if self.settings.text_stem != AUTO or not self._pipeline:
            return False
        return need_multilingual(self._pipeline.are_foreign)

    def slack(self) -> Slack:
        """Find which samples a caller may hold back, to teach them in one batch later.

        Only a table has any slack. Any other input must be recognised as soon as it is learned.
        """
        pipeline = self._pipeline
        settings = self.settings
        if pipeline is None or settings.prior == "recent" or settings.multi_label:
            return Slack(set(), 0)
        batcher = pipeline.batcher
        if not batcher.encoder.is_table or batcher.is_warming_up:
            return Slack(set(), 0)
        labels = {self._vocabulary.labels[id_] for id_ in pipeline.for_inference().mature_labels}
        values_per_row = sum(layout.values_per_row for layout in batcher.schema.fields.values())
        rows_per_batch = settings.max_batch_values // values_per_row
        return Slack(labels, min(pipeline.samples_until_step - 1, rows_per_batch))

    def _is_current(self, encoded: Encoded, schema: Schema) -> bool:
        """Say whether features that were made ahead are those that the model would make now."""
        batcher = self._batcher
        if batcher is None or not schema.has_same_layouts(batcher.schema):
            return False
        return encoded.encoder is batcher.encoder

    def _adopt_schema(self, batch: LabelledBatch) -> tuple[str, ...]:
        """Take on the batch's schema, and name the columns that it adds."""
        batcher = self._batcher
        if batcher is None:
            return ()
        if batch.schema.has_same_layouts(batcher.schema):
            return self._started.widen(batch.schema)
        batcher.start_with(batch.earlier)
        known = set(batcher.schema.columns)
        return tuple(column for column in batch.schema.columns if column not in known)

    def _rows_of(
        self,
        batch: LabelledBatch,
        table: Table | None,
        ids: Sequence[str],
        corrections: Sequence[bool],
    ) -> Iterator[Rows]:
        """Yield the batch part by part, and count each part's labels as it is yielded."""
        vocabulary = self._vocabulary
        start = 0
        for inputs in batch.parts:
            size = len(next(iter(inputs.values())))
            part = slice(start, start + size)
            start += size
            leads, sets = label_sets.encode(batch.labels[part], vocabulary.count, vocabulary.counts)
            yield Rows(
                leads,
                inputs,
                batch.features,
                ids=np.array(ids[part], object),
                table=table[part] if table else None,
                is_correction=np.array(corrections[part], bool),
                wording=batch.wording[part],
                label_sets=sets,
            )

    def _learn_rows(self, rows: Rows, schema: Schema) -> list[LoggedEvent]:
        """Learn rows. During the warm-up, start again on the whole stream whenever it doubles."""
        self.samples_seen += len(rows)
        stream = self._pipeline.batcher.stream_to_relearn(rows) if self._pipeline else rows
        if stream is None:
            return self._started.learn(rows, self.samples_seen)
        self._pipeline = Pipeline.begin(stream, schema, self.settings, self.device)
        self._pipeline.use_names(self._vocabulary.labels)
        return self._pipeline.learn(stream, self.samples_seen, replayed=len(stream) - len(rows))

    def _learned_rows(self, ids: list[str], labels: list[Target], samples: Batch | None) -> Rows:
        """Describe samples as they were learned, and take their labels out of the counts."""
        vocabulary = self._vocabulary
        leads, sets = label_sets.encode(labels, vocabulary.discount, vocabulary.counts)
        rows = Rows(leads, ids=np.array(ids, object), label_sets=sets)
        if samples:
            batcher = self._started.batcher
            inputs = batcher.schema.read(samples, self.settings)
            wording = batcher.schema.wording(samples, self.settings)
            rows = replace(rows, inputs=inputs, features=batcher.encoder(inputs), wording=wording)
        if self.settings.multi_label:
            # The counts have changed since, so another of a sample's labels may be its rarest now.
            rows = rows.with_leads_of(self._started.kept_labels())
        return rows

    @property
    def _admission(self) -> Admission:
        return Admission(self.settings, self.device, self._batcher, self._given_schema)

    @property
    def _batcher(self) -> StepBatcher | None:
        return self._pipeline.batcher if self._pipeline else None

    @property
    def _started(self) -> Pipeline:
        """Return the pipeline, where the model is known to have learned something."""
        assert self._pipeline is not None
        return self._pipeline

    def _changing(self) -> AbstractContextManager[None]:
        """Retire the snapshot, and work in the same torch modes whatever the caller's are."""
        self._snapshot = None
        return training_modes(self.device)

    def _id_of(self, label: Label) -> int:
        return self._vocabulary.id_of(read_label(label, self.settings.max_label_length))
