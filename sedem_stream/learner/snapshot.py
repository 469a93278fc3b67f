"""A model at one moment. It never changes, so predictions need no lock and never wait."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from sedem_client.batch import Batch
from sedem_client.results import Label, Prediction, Reason, Similar, Status
from sedem_client.targets import Target, label_set, labels_in
from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, beside_learning, full_precision, mark_work
from sedem_stream.errors import InvalidInput, LimitExceeded, NotReady
from sedem_stream.features.inputs import Schema, read_batch
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.learner import label_sets
from sedem_stream.learner.deferral.margins import RANKED_LABELS, screened
from sedem_stream.learner.deferral.report import with_track_record
from sedem_stream.learner.deferral.track_record import TrackRecord
from sedem_stream.learner.deferral.traffic import traffic_scorecard
from sedem_stream.learner.evaluation import triage
from sedem_stream.learner.evaluation.leaving_out import scorecard_of
from sedem_stream.learner.evaluation.scorecard import Scorecard
from sedem_stream.learner.evaluation.status import Statistics, with_threshold
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.inference.ensemble import UNREADABLE_SHARE
from sedem_stream.learner.inference.explanation import Explanation, explain
from sedem_stream.learner.inference.model import InferenceModel
from sedem_stream.learner.inference.reasons import similar_samples, weightiest_columns
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.settings import Settings

State = tuple[Settings, Statistics, InferenceModel | None]

PRIORS = ("auto", "equal", "observed", "recent")
# Rows decoded and answered at a time: it bounds the working memory of a large request.
CHUNK = 256
# Each cell of a row is left out in turn to find its reasons.
MOST_CELLS_EXPLAINED = 1 << 16
# A probability is kept this far from 0 and 1, so that its log odds are finite.
LEAST_PROBABILITY = 1e-6


@dataclass(frozen=True)
class Encoded:
    """A checked batch with its embeddings, and any features that can be made before its turn."""

    samples: Batch
    inputs: dict[str, Tensor] = field(default_factory=dict)
    encoder: Encoder | None = None
    """The features stand for as long as the model keeps it."""
    features: Tensor | None = None


@dataclass(frozen=True)
class Snapshot:
    """It answers as the learner did when it was taken, whatever is learned afterwards.

    >>> from sedem_stream.learner import Learner
    >>> learner = Learner(Settings())
    >>> _ = learner.learn(learner.accept([[0.0], [0.1], [5.0], [5.1]], ["low"] * 2 + ["high"] * 2))
    >>> snapshot = learner.snapshot()
    >>> learner.forget("high")
    >>> snapshot.predict([[4.9]], top_k=2).top_labels
    [['high', 'low']]
    """

    settings: Settings
    device: torch.device
    _statistics: Statistics
    _model: InferenceModel | None
    _learned: torch.cuda.Event | None = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_learned", mark_work(self.device))

    @classmethod
    def from_state(cls, state: State, device: torch.device) -> Self:
        settings, statistics, model = state
        return cls(settings, device, statistics, model)

    @contextmanager
    def state(self) -> Iterator[State]:
        """What answers and the status need, to be read within the block. It cannot learn."""
        with self._reading():
            yield self.settings, self._statistics, self._model and self._model.settled()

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
        """Count the learned samples. Forgetting a label drops its own, unless they have sets."""
        if self.settings.multi_label:
            return self.samples_seen
        return sum(self._statistics.counts.values())

    @property
    def misfits(self) -> tuple[str, ...]:
        return self._statistics.misfits

    @property
    def schema(self) -> Schema | None:
        return self._model.schema if self._model else None

    @property
    def stem_setting(self) -> str:
        """What a caller means by the model's stem: that of its images, unless it has only texts."""
        kinds = set(self.schema.kinds().values()) if self.schema else set()
        return "text_stem" if "text" in kinds and kinds.isdisjoint({"photo", "image"}) else "stem"

    @property
    def labels(self) -> dict[int, Label]:
        """By the ids that an assessment uses."""
        return self._statistics.labels

    def named(self, ids: int | bytes) -> Target:
        """Turn a label's id, or a packed set of them, into what a caller sees."""
        if not isinstance(ids, bytes):
            return self.labels[ids]
        return label_set(self.labels[id_] for id_ in label_sets.ids_in(ids))

    @cached_property
    def status(self) -> Status:
        return self.status_for(0.95)

    def status_for(self, target_accuracy: float) -> Status:
        check_target(target_accuracy)
        status = with_threshold(self._status, self._scorecard, target_accuracy)
        record = self._statistics.track_record
        return with_track_record(status, record, target_accuracy) if record else status

    @property
    def is_prepared(self) -> bool:
        return not (self._model and self._model.fit) or self._model.fit.is_made

    def prepare(self) -> None:
        """Make any fit that is due, so that no query has to wait for it."""
        if self._model and self._model.fit:
            with self._reading():
                self._model.fit.get()

    @cached_property
    def _status(self) -> Status:
        statistics, model = self._statistics, self._model
        with self._reading():
            status = statistics.status(self.settings, str(self.device), model)
        if not (model and self._scorecard):
            return status
        return statistics.scored(status, self._scorecard, model.prequential is not None)

    @cached_property
    def _scorecard(self) -> Scorecard | None:
        if not (self._model and len(self._model.table.known)):
            return None
        record = self._statistics.track_record
        if record and (of_traffic := traffic_scorecard(record, self.labels, self.samples_seen)):
            return of_traffic
        with self._reading(), torch.inference_mode():
            return scorecard_of(self._model, self.labels)

    def accept(self, x: Any) -> Batch:
        """Check a query's kind and shape, or refuse it."""
        schema, batch = self._ready().schema, read_batch(x, self.settings)
        schema.admit(batch, self.settings, may_grow=False)
        return batch

    def embedded(self, batch: Batch) -> Batch:
        """With what the model's pretrained stems make of it, to the bit as for learning."""
        with full_precision(self.device):
            return self._ready().schema.embedded(self.accept(batch), self.settings)

    def can_encode(self, rows: int) -> bool:
        model = self._model
        return model is not None and (model.schema.embeds or model.encoder.takes_whole(rows))

    def encode(self, batch: Batch) -> Encoded:
        """Do the part of learning a batch that needs no writer. Only if `can_encode` it."""
        batch, encoder = self.embedded(batch), self._ready().encoder
        if not encoder.takes_whole(len(batch)):
            return Encoded(batch)
        inputs, features = self._encode(batch, first_row=0)
        return Encoded(batch, inputs, encoder, features)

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
        """Answer each sample alone. `unknown` is set for that share of known labels' samples.

        `prior` replaces the model's own. A refusal counts rows from `first_row`. With a
        `target_accuracy`, the unknown and the unsure samples are `deferred`.
        """
        if top_k < 1:
            raise InvalidInput(f"top_k must be at least 1, not {top_k}")
        if not 0 < false_alarm_rate < 1:
            raise InvalidInput(f"false_alarm_rate must lie between 0 and 1, not {false_alarm_rate}")
        if min(similar, reasons) < 0:
            raise InvalidInput("similar and reasons must be at least 0")
        if target_accuracy is not None:
            check_target(target_accuracy)
        self._check_prior(prior)
        batch = self.accept(x)
        ranked = top_k if target_accuracy is None else max(top_k, RANKED_LABELS)
        with self._reading(), torch.inference_mode():
            parts = [
                self._answer(queries, ranked, false_alarm_rate, prior, similar)
                for queries in self._chunks(batch, first_row)
            ]
        prediction = _joined(parts) if len(parts) > 1 else parts[0]
        if target_accuracy is not None:
            prediction = screened(prediction, top_k, self._statistics.track_record, target_accuracy)
        if not reasons:
            return prediction
        return replace(prediction, reasons=self._reasons(batch, reasons, prior))

    def probabilities(self, x: Any) -> tuple[list[Label], Floats]:
        """Return the labels, and `[samples, labels]`, for a caller who needs nothing else."""
        model, batch = self._ready(), self.accept(x)
        with self._reading(), torch.inference_mode():
            parts = [model.answer(queries).probabilities for queries in self._chunks(batch)]
            known = model.ensemble.known
        return [self.labels[label] for label in known.tolist()], np.concatenate(parts)

    @torch.inference_mode()
    def assess(self, batch: Batch, labels: list[Target] | None = None) -> triage.Assessment:
        """How much each sample needs a human: learned ones with their `labels`, or else new."""
        model, ids, parts = self._ready(), {str(v): k for k, v in self.labels.items()}, []
        with self._reading():
            for number, samples in enumerate(self._chunks(self.accept(batch))):
                if labels is None:
                    parts.append(triage.of_unlabelled(model, samples))
                    continue
                targets = labels[number * CHUNK :][:CHUNK]
                own = [[ids.get(str(each), NONE) for each in labels_in(t)] for t in targets]
                if self.settings.multi_label:
                    parts.append(triage.of_learned_sets(model, samples, label_sets.packed(own)))
                else:
                    parts.append(triage.of_learned(model, samples, np.ravel(own)))
        return triage.Assessment(*map(np.concatenate, zip(*parts, strict=True)))

    @torch.inference_mode()
    def binding_copies(self, batch: Batch) -> list[dict[str, bool]]:
        """For each sample, find the kept copies whose labels answer for it.

        Each is given by its id, with whether it is a correction.
        """
        model = self._model
        if not (model and model.fit and len(model.table.known)):
            return [{} for _ in range(len(batch))]
        with self._reading():
            wanted = np.concatenate([each.fingerprints for each in self._chunks(batch)])
            kept = model.kept
        found: dict[int, dict[str, bool]] = {each: {} for each in wanted.tolist()}
        for part in kept:
            is_binding = part.is_correction | (not model.encoder.is_table)
            for row in np.flatnonzero(is_binding & np.isin(part.fingerprints, wanted)):
                copies, id_ = found[part.fingerprints[row]], part.ids[row]
                copies[id_] = copies.get(id_, False) or bool(part.is_correction[row])
        return [found[each] for each in wanted.tolist()]

    def explain(self, x: Any) -> Explanation:
        """What every expert, and each part of the routed one, would have answered."""
        with self._reading():
            chunks = (Activations(each.features) for each in self._chunks(self.accept(x)))
            return explain(self._ready().ensemble, chunks, self.labels)

    def _answer(
        self, queries: Queries, top_k: int, false_alarm_rate: float, prior: str | None, similar: int
    ) -> Prediction:
        model = self._ready()
        ensemble, names = model.ensemble, self.labels
        probabilities, evidence, _ = model.answer(queries, prior)
        best = (-probabilities).argsort(stable=True)[:, :top_k]
        top_labels = [[names[label] for label in row] for row in ensemble.known[best].tolist()]
        top_probabilities = probabilities[np.arange(len(best))[:, None], best].astype(np.float32)
        novelty = evidence.routing.novelty
        is_novel = novelty > model.novelty_threshold(false_alarm_rate)
        is_unreadable = ensemble.are_unreadable(queries)
        labels: list[Target] = [row[0] for row in top_labels]
        confidences = top_probabilities[:, 0].copy()
        if ensemble.calibration:
            is_chosen, confidences = ensemble.calibration.choose(probabilities)
            labels = list(map(self.named, label_sets.of_matrix(is_chosen, ensemble.known)))
            confidences[is_unreadable] *= UNREADABLE_SHARE
        return Prediction(
            labels=labels,
            confidences=confidences,
            experts=model.table.by_owner.keys[evidence.routing.places],
            novelty=novelty,
            unknown=is_novel | is_unreadable,
            top_labels=top_labels,
            top_probabilities=top_probabilities,
            similar=self._similar(queries, similar) if similar else [],
            taught=model.are_taught(queries),
        )

    def _similar(self, queries: Queries, count: int) -> list[list[Similar]]:
        if not self.settings.keeps_memory:
            raise InvalidInput("the model keeps no memory, and so has no similar samples to show")
        column = "label_sets" if self.settings.multi_label else "labels"
        return similar_samples(self._ready().kept, queries, count, column, self.named)

    @torch.inference_mode()
    def _reasons(self, batch: Batch, count: int, prior: str | None) -> list[list[Reason]]:
        model = self._ready()
        if (cells := len(batch) * len(model.schema.columns)) > MOST_CELLS_EXPLAINED:
            raise LimitExceeded(
                f"the rows have {cells} cells; with reasons, the limit is {MOST_CELLS_EXPLAINED}"
            )

        def logits(rows: list[dict[str, Any]]) -> tuple[Floats, int]:
            with self._reading():
                chunks = self._chunks(self.accept(rows))
                parts = [model.answer(each, prior).probabilities for each in chunks]
            probabilities = np.concatenate(parts)
            answer = int(probabilities[0].argmax())
            if self.settings.multi_label:
                # The reasons are those for the row's likeliest label, against its absence.
                likeliest = probabilities[:, answer].clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
                return np.column_stack([logit(likeliest), np.zeros(len(rows))]), 0
            return np.log(probabilities), answer

        rows = (batch.row(row) if cells else None for row in range(len(batch)))
        return [weightiest_columns(r, count, logits) if isinstance(r, dict) else [] for r in rows]

    def _check_prior(self, asked: str | None) -> None:
        if asked and asked not in PRIORS:
            raise InvalidInput(
                f"prior must be auto, equal, observed or recent, not {str(asked)[:80]!r}"
            )
        if asked == "equal" and self.settings.multi_label:
            raise InvalidInput("a multi-label model has only the prior 'observed'")
        if asked == "recent" != self.settings.prior:
            raise InvalidInput("only a model that was created with the prior 'recent' has it")

    def _chunks(self, batch: Batch, first_row: int = 0) -> Iterator[Queries]:
        """Encode a batch that it has accepted, a few rows at a time."""
        model, rows = self._started, len(batch)
        for start in range(0, rows, CHUNK):
            stop_if_abandoned()
            chunk = batch[start : start + CHUNK] if rows > CHUNK else batch
            inputs, features = self._encode(chunk, first_row + start)
            wording = model.schema.wording(chunk, self.settings)
            yield Queries.of(model.encoder, inputs, features, wording)

    def _encode(self, batch: Batch, first_row: int) -> tuple[dict[str, Tensor], Tensor]:
        model = self._started
        inputs = model.schema.read(batch, self.settings, first_row)
        return inputs, model.encoder(inputs)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Readers share what they derive lazily, so on a GPU they must share one queue of work."""
        with beside_learning(self.device, self._learned), full_precision(self.device):
            yield

    @property
    def _started(self) -> InferenceModel:
        """It can encode, even if none of its samples has a label."""
        assert self._model is not None
        return self._model

    def _ready(self) -> InferenceModel:
        if self._model is None or not (len(self._model.table.known) and self.labels):
            raise NotReady("the model has no label to answer with; teach it one first")
        return self._model


def check_target(target_accuracy: float) -> None:
    if not 0 < target_accuracy < 1:
        raise InvalidInput(f"target_accuracy must lie between 0 and 1, not {target_accuracy}")


def _joined(parts: list[Prediction]) -> Prediction:
    columns: dict[str, Any] = {}
    for name, first in vars(parts[0]).items():
        values = [getattr(part, name) for part in parts]
        columns[name] = list(chain(*values)) if isinstance(first, list) else np.concatenate(values)
    return Prediction(**columns)
