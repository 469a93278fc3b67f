"""A model at one moment. It never changes, so predictions do not wait for learning."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from sedem_client.batch import Batch
from sedem_client.results import Label, Prediction, Reason, Status
from sedem_client.targets import Target, labels_in
from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, full_precision, mark_work, on_prediction_stream
from sedem_stream.errors import InvalidInput, LimitExceeded, NotReady
from sedem_stream.features.inputs import Schema, read_batch
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.learner import label_sets
from sedem_stream.learner.deferral.margins import RANKED_LABELS, with_deferrals
from sedem_stream.learner.deferral.query_scorecard import query_scorecard
from sedem_stream.learner.deferral.report import with_track_record
from sedem_stream.learner.deferral.track_record import TrackRecord
from sedem_stream.learner.evaluation import review
from sedem_stream.learner.evaluation.leave_one_out import scorecard_of
from sedem_stream.learner.evaluation.scorecard import Scorecard
from sedem_stream.learner.evaluation.status import StatusInputs, with_threshold
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.inference.corrections import binding_duplicates
from sedem_stream.learner.inference.explanation import Explanation, explain
from sedem_stream.learner.inference.model import InferenceModel
from sedem_stream.learner.inference.prediction import join_predictions, predict_chunk
from sedem_stream.learner.inference.priors import check_prior, prior_in_force
from sedem_stream.learner.inference.reasons import Row, weightiest_columns
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.settings import Settings

State = tuple[Settings, StatusInputs, InferenceModel | None]

# Rows are decoded and answered this many at a time, which bounds a large request's memory.
CHUNK_ROWS = 256
# To find a row's reasons, it is answered again without each of its cells.
MOST_CELLS_EXPLAINED = 1 << 16
DEFAULT_TARGET_ACCURACY = 0.95


@dataclass(frozen=True)
class Encoded:
    """A checked batch with its embeddings, and any features that can be made before its turn."""

    samples: Batch
    inputs: dict[str, Tensor] = field(default_factory=dict)
    encoder: Encoder | None = None
    """The encoder that made the features. They are valid for as long as the model keeps it."""
    features: Tensor | None = None


@dataclass(frozen=True)
class Snapshot:
    """Answers as the learner did when the snapshot was taken, whatever is learned afterwards.

    Example:
        >>> from sedem_stream.learner import Learner
        >>> learner = Learner(Settings())
        >>> batch = learner.accept([[0.0], [0.1], [5.0], [5.1]], ["low", "low", "high", "high"])
        >>> _ = learner.learn(batch)
        >>> snapshot = learner.snapshot()
        >>> learner.forget("high")
        >>> snapshot.predict([[4.9]], top_k=2).top_labels
        [['high', 'low']]
    """

    settings: Settings
    device: torch.device
    _statistics: StatusInputs
    _model: InferenceModel | None
    _learned: torch.cuda.Event | None = field(init=False)
    """On a GPU, the point in the learner's queue of work that a reader must wait for."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "_learned", mark_work(self.device))

    @classmethod
    def from_state(cls, state: State, device: torch.device) -> Self:
        """Restore a snapshot from its `state`."""
        settings, statistics, model = state
        return cls(settings, device, statistics, model)

    @contextmanager
    def state(self) -> Iterator[State]:
        """Yield all that answers and Status need, to be read within the block. It cannot learn."""
        with self._reading():
            model = self._model.settled() if self._model else None
            yield self.settings, self._statistics, model

    # Answering.

    def predict(
        self,
        x: Any,
        top_k: int = 1,
        false_alarm_rate: float = 0.05,
        prior: str | None = None,
        *,
        similar: int = 0,
        reasons: int = 0,
        first_row: int = 0,
        target_accuracy: float | None = None,
    ) -> Prediction:
        """Answer each sample on its own.

        Args:
            x: The samples, in any form that the client takes.
            top_k: How many of the likeliest labels to rank.
            false_alarm_rate: The share of the known labels' samples that are flagged `unknown`.
            prior: The name of a prior that replaces the model's own.
            similar: How many of the nearest learned samples to show.
            reasons: How many of a table row's weightiest columns to show.
            first_row: The number by which a refusal names the first row.
            target_accuracy: If given, the unknown and the unsure samples are `deferred`.
        """
        _check_options(top_k, false_alarm_rate, similar, reasons)
        ranked = top_k
        if target_accuracy is not None:
            check_target(target_accuracy)
            ranked = max(top_k, RANKED_LABELS)
        check_prior(prior, self.settings)
        model = self._ready()
        batch = self.accept(x)
        prior = prior_in_force(self.settings, model.schema, prior)

        with self._reading(), torch.inference_mode():
            parts = [
                predict_chunk(model, queries, self.labels, ranked, false_alarm_rate, prior, similar)
                for queries in self._chunks(batch, first_row)
            ]
        prediction = join_predictions(parts)
        if target_accuracy is not None:
            prediction = with_deferrals(
                prediction, top_k, self._statistics.track_record, target_accuracy
            )
        if reasons:
            answers = [ranking[0] for ranking in prediction.top_labels]
            prediction = replace(prediction, reasons=self._reasons(batch, answers, reasons, prior))
        return prediction

    def probabilities(self, x: Any) -> tuple[list[Label], Floats]:
        """Return the labels, and `[samples, labels]`, for a caller who needs nothing else."""
        model = self._ready()
        chunks = self._chunks(self.accept(x))
        with self._reading(), torch.inference_mode():
            parts = [model.answer(queries).probabilities for queries in chunks]
            known = model.ensemble.known_labels
        return [self.labels[label] for label in known.tolist()], np.concatenate(parts)

    def accept(self, x: Any) -> Batch:
        """Check a query's kind and shape, or refuse it."""
        schema = self._ready().schema
        batch = read_batch(x, self.settings)
        schema.admit(batch, self.settings, may_grow=False)
        return batch

    @property
    def is_prepared(self) -> bool:
        """Say whether a query would find its fit already made."""
        fit = self._model.fit if self._model else None
        return fit is None or fit.is_made

    def prepare(self) -> None:
        """Make any fit that is due, so that no query has to wait for it."""
        if self._model and self._model.fit:
            with self._reading():
                self._model.fit.get()

    # Describing the model.

    @cached_property
    def status(self) -> Status:
        return self.status_for(DEFAULT_TARGET_ACCURACY)

    def status_for(self, target_accuracy: float) -> Status:
        """Return the Status, with the threshold on confidence that gives `target_accuracy`."""
        check_target(target_accuracy)
        status = with_threshold(self._status, self._scorecard, target_accuracy)
        record = self._statistics.track_record
        return with_track_record(status, record, target_accuracy) if record else status

    def with_track_record(self, record: TrackRecord | None) -> Self:
        """Return the same model, deferring by `record` and reporting it."""
        if record is None:
            return self
        return replace(self, _statistics=replace(self._statistics, track_record=record))

    @property
    def samples_seen(self) -> int:
        return self._statistics.samples_seen

    @property
    def samples_held(self) -> int:
        """Count the learned samples, leaving out those that went with a forgotten label."""
        if self.settings.multi_label:
            return self.samples_seen
        return sum(self._statistics.counts.values())

    @property
    def misfits(self) -> tuple[str, ...]:
        """Describe each way in which the latest inputs do not suit the model's stems."""
        return self._statistics.misfits

    @property
    def schema(self) -> Schema | None:
        return self._model.schema if self._model else None

    @property
    def stem_setting(self) -> str:
        """Name the setting that a caller means by "the stem". Images come before texts."""
        kinds = set(self.schema.kinds().values()) if self.schema else set()
        has_images = bool(kinds & {"photo", "image"})
        return "text_stem" if "text" in kinds and not has_images else "stem"

    @property
    def labels(self) -> dict[int, Label]:
        """Return the labels, by their ids."""
        return self._statistics.labels

    def named(self, ids: int | bytes) -> Target:
        """Turn a label's id, or a packed set of ids, into what a caller sees."""
        return label_sets.decode(ids, self.labels)

    # Helping the writer, on other threads.

    def embedded(self, batch: Batch) -> Batch:
        """Add the embeddings of the model's pretrained stems, bit for bit as learning would."""
        with full_precision(self.device):
            return self._ready().schema.embedded(self.accept(batch), self.settings)

    def can_encode(self, rows: int) -> bool:
        """Say whether `encode` could do anything for a batch of this many rows."""
        model = self._model
        return model is not None and (model.schema.embeds or model.encoder.can_encode_at_once(rows))

    def encode(self, batch: Batch) -> Encoded:
        """Do the part of learning a batch that needs no writer."""
        batch = self.embedded(batch)
        encoder = self._ready().encoder
        if not encoder.can_encode_at_once(len(batch)):
            return Encoded(batch)
        inputs, features = self._encode(batch, first_row=0)
        return Encoded(batch, inputs, encoder, features)

    # Examining samples.

    @torch.inference_mode()
    def assess(self, batch: Batch, labels: list[Target] | None = None) -> review.Assessment:
        """Measure how much each sample needs a human. Give learned samples their `labels`."""
        model = self._ready()
        label_ids = [] if labels is None else self._ids_of(labels)
        parts = []
        with self._reading():
            for number, queries in enumerate(self._chunks(self.accept(batch))):
                ids = label_ids[number * CHUNK_ROWS : (number + 1) * CHUNK_ROWS]
                if labels is None:
                    parts.append(review.assess_unlabelled(model, queries))
                elif self.settings.multi_label:
                    parts.append(review.assess_label_sets(model, queries, label_sets.packed(ids)))
                else:
                    parts.append(review.assess_labelled(model, queries, np.ravel(ids)))
        columns = zip(*parts, strict=True)
        return review.Assessment(*map(np.concatenate, columns))

    @torch.inference_mode()
    def binding_duplicates(self, batch: Batch) -> list[dict[str, bool]]:
        """For each sample, find the kept duplicates whose labels answer for it.

        Each is given by its id, with whether it is a correction.
        """
        model = self._model
        if not (model and model.fit and len(model.table.known_labels)):
            return [{} for _ in range(len(batch))]
        with self._reading():
            fingerprints = np.concatenate([queries.fingerprints for queries in self._chunks(batch)])
            return binding_duplicates(fingerprints, model.kept, model.encoder.is_table)

    def explain(self, x: Any) -> Explanation:
        """Find what every expert, and each part of the routed one, would have answered."""
        with self._reading():
            chunks = (Activations(queries.features) for queries in self._chunks(self.accept(x)))
            return explain(self._ready().ensemble, chunks, self.labels)

    @cached_property
    def _status(self) -> Status:
        model = self._model
        with self._reading():
            status = self._statistics.status(self.settings, str(self.device), model)
        if not (model and self._scorecard):
            return status
        return self._statistics.with_scorecard(
            status, self._scorecard, model.prequential is not None
        )

    @cached_property
    def _scorecard(self) -> Scorecard | None:
        """Score the model on its recent queries if a teacher checks those, or else on samples."""
        if not (self._model and len(self._model.table.known_labels)):
            return None
        record = self._statistics.track_record
        of_queries = query_scorecard(record, self.labels, self.samples_seen) if record else None
        if of_queries:
            return of_queries
        with self._reading(), torch.inference_mode():
            return scorecard_of(self._model, self.labels)

    def _uncorrected_probabilities(self, rows: list[Row], prior: str) -> Floats:
        """Answer rows without recognising any as a learned sample, so that all compare fairly."""
        model = self._ready()
        parts = []
        with self._reading(), torch.inference_mode():
            for queries in self._chunks(self.accept(rows)):
                kept = model.kept_for(queries)._replace(known_inputs=None)
                parts.append(model.ensemble.answer(queries, kept, prior).probabilities)
        return np.concatenate(parts)

    def _reasons(
        self, batch: Batch, answers: list[Label], count: int, prior: str
    ) -> list[list[Reason]]:
        """Find the columns that weigh most for each row's answer. Only a table's rows have any."""
        cells = len(batch) * len(self._ready().schema.columns)
        if cells > MOST_CELLS_EXPLAINED:
            raise LimitExceeded(
                f"the rows have {cells} cells; with reasons, the limit is {MOST_CELLS_EXPLAINED}"
            )
        known = [self.labels[label] for label in self._ready().ensemble.known_labels.tolist()]
        predict = partial(self._uncorrected_probabilities, prior=prior)
        is_multi_label = self.settings.multi_label
        reasons = []
        for index, answer in enumerate(answers):
            row = batch.row(index) if cells else None
            if isinstance(row, dict):
                label = known.index(answer)
                reasons.append(weightiest_columns(row, label, count, is_multi_label, predict))
            else:
                reasons.append([])
        return reasons

    def _ids_of(self, targets: list[Target]) -> list[list[int]]:
        """Find the ids of each target's labels. A label that the model lacks gets NONE."""
        ids = {str(label): id_ for id_, label in self.labels.items()}
        return [[ids.get(str(label), NONE) for label in labels_in(target)] for target in targets]

    def _chunks(self, batch: Batch, first_row: int = 0) -> Iterator[Queries]:
        """Encode an accepted batch, a few rows at a time."""
        model = self._started
        rows = len(batch)
        for start in range(0, rows, CHUNK_ROWS):
            stop_if_abandoned()
            chunk = batch[start : start + CHUNK_ROWS] if rows > CHUNK_ROWS else batch
            inputs, features = self._encode(chunk, first_row + start)
            wording = model.schema.wording(chunk, self.settings)
            yield Queries.of(model.encoder, inputs, features, wording)

    def _encode(self, batch: Batch, first_row: int) -> tuple[dict[str, Tensor], Tensor]:
        model = self._started
        inputs = model.schema.read(batch, self.settings, first_row)
        return inputs, model.encoder(inputs)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Work on the readers' CUDA stream. They share what they derive, so they share one."""
        with on_prediction_stream(self.device, self._learned), full_precision(self.device):
            yield

    @property
    def _started(self) -> InferenceModel:
        """Return the model for encoding, which it can do even if no sample has a label."""
        assert self._model is not None
        return self._model

    def _ready(self) -> InferenceModel:
        """Return the model for answering, or refuse."""
        if self._model is None or not (len(self._model.table.known_labels) and self.labels):
            raise NotReady("the model has no label to answer with; teach it one first")
        return self._model


def check_target(target_accuracy: float) -> None:
    """Refuse a target accuracy that is no share."""
    if not 0 < target_accuracy < 1:
        raise InvalidInput(f"target_accuracy must lie between 0 and 1, not {target_accuracy}")


def _check_options(top_k: int, false_alarm_rate: float, similar: int, reasons: int) -> None:
    if top_k < 1:
        raise InvalidInput(f"top_k must be at least 1, not {top_k}")
    if not 0 < false_alarm_rate < 1:
        raise InvalidInput(f"false_alarm_rate must lie between 0 and 1, not {false_alarm_rate}")
    if min(similar, reasons) < 0:
        raise InvalidInput("similar and reasons must be at least 0")
