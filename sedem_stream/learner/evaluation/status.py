"""Building the `Status` that a caller sees, from a snapshot's figures and its scorecard."""

from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Self, TypeVar

from torch import Tensor

from sedem_client.results import AccuracyPoint, Confusion, Label, Status
from sedem_client.results import Expert as ExpertStatus
from sedem_stream.features.inputs.labels import Vocabulary
from sedem_stream.learner.deferral.track_record import TrackRecord
from sedem_stream.learner.evaluation.scorecard import Scorecard
from sedem_stream.learner.events import EventLog, public_events
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Expert
from sedem_stream.learner.inference.model import InferenceModel
from sedem_stream.learner.inference.priors import prior_in_force
from sedem_stream.learner.pipeline import Pipeline
from sedem_stream.learner.samples.selection import memory_capacity
from sedem_stream.settings import Settings

Figure = TypeVar("Figure")

MAX_CONFUSIONS = 10

NOTHING_TESTED_NOTE = "No label has two different samples yet, so none can be left out and tested."
NO_RECALL_NOTE = "A label needs two different samples for a recall."
NOT_SEEN_LATELY_NOTE = (
    "This model is tested on its latest samples, and some labels are not among them."
)


@dataclass(frozen=True)
class StatusInputs:
    """The figures that are copied, cheaply, at each snapshot. A `Status` is built only on request.

    Attributes:
        samples_seen: The number of samples learned.
        labels: The labels, by id.
        counts: Each label's number of samples, by id.
        events: The changes to the model's structure.
        buffer_size: The number of samples in the newest expert's buffer.
        signal: The expansion signal, when it was last measured.
        losses: The latest losses of the classifier and of the selector, where there are any.
        misfits: The names of the inputs whose values no longer fit the stem.
        displaced: The ids of the labels whose every component concept drift has given to another.
        track_record: The record of a model that defers to a teacher.
    """

    samples_seen: int
    labels: dict[int, Label]
    counts: dict[int, int]
    events: EventLog = field(default_factory=EventLog)
    buffer_size: int = 0
    signal: float = 0.0
    losses: dict[str, Tensor | float | None] = field(default_factory=dict)
    misfits: tuple[str, ...] = ()
    displaced: tuple[int, ...] = ()
    track_record: TrackRecord | None = None

    @classmethod
    def of(cls, samples_seen: int, vocabulary: Vocabulary, pipeline: Pipeline | None) -> Self:
        labels = dict(vocabulary.labels)
        counts = dict(vocabulary.counts)
        if pipeline is None:
            return cls(samples_seen, labels, counts)
        mixture = pipeline.mixture
        return cls(
            samples_seen,
            labels,
            counts,
            events=mixture.events,
            buffer_size=len(mixture.trainer.buffer),
            signal=mixture.signal,
            losses={"classifier": mixture.trainer.loss, "selector": mixture.selector_loss},
            misfits=pipeline.misfit.reported,
            displaced=tuple(
                pipeline.drift.windows.keys() - set(mixture.table.known_labels.tolist())
            ),
        )

    def status(self, settings: Settings, device: str, model: InferenceModel | None) -> Status:
        """Describe the model, with none of the scorecard's figures yet."""
        totals = self.events.totals
        schema = model.schema if model else None
        status = Status(
            device=device,
            input=str(schema) if schema else None,
            samples_seen=self.samples_seen,
            labels={label: self.counts[id_] for id_, label in self.labels.items()},
            recalls={},
            experts=[],
            buffer_size=self.buffer_size,
            buffer_capacity=settings.buffer_capacity,
            expansions=totals.get("expansion", 0),
            expansion_signal=self.signal,
            expansion_threshold=settings.diversity_threshold,
            prequential_accuracy=None,
            retained_accuracy=None,
            worst_recall=None,
            losses={part: float(loss) for part, loss in self.losses.items() if loss is not None},
            drifts={kind: totals.get(kind, 0) for kind in ("new_answer", "new_look")},
            events=public_events(self.events.latest, self.labels),
            misfits=self.misfits,
            prior=prior_in_force(settings, schema),
            multi_label=settings.multi_label,
            missing=dict.fromkeys(("prequential_accuracy", "recalls"), NOTHING_TESTED_NOTE),
        )
        return self._with_model(status, settings, model) if model else status

    def _with_model(self, status: Status, settings: Settings, model: InferenceModel) -> Status:
        """Add what exists only once the model has had a sample."""
        scalers = model.encoder.scalers.values()
        numeric = {column for scaler in scalers for column in scaler.numeric_columns}
        kept = len(model.samples) + len(model.waiting or ())
        remembered = min(kept, memory_capacity(model.samples, settings))
        if settings.multi_label and self.labels and len(model.table.known_labels):
            calibration = model.ensemble.calibration
            assert calibration
            by_id = zip(calibration.labels.tolist(), calibration.thresholds.tolist(), strict=True)
            status = replace(status, thresholds=self._by_label(dict(by_id)))
        return replace(
            status,
            experts=[self._expert_status(expert, model.table) for expert in model.table.experts],
            columns=model.schema.columns,
            reading=model.schema.reading,
            inputs=model.schema.kinds(numeric),
            memory_samples=remembered,
            memory_bytes=remembered * model.samples.bytes_per_sample,
        )

    def with_scorecard(self, status: Status, scorecard: Scorecard, is_prequential: bool) -> Status:
        """Add the scorecard's figures. A prequential one covers only the latest samples."""
        # A displaced label can no longer be predicted, so its recall is zero.
        lost = [label for label in self.displaced if label not in scorecard.recalls]
        recalls = self._by_label(scorecard.recalls | dict.fromkeys(lost, 0.0))
        missing = {}
        if len(recalls) < len(self.labels):
            missing["recalls"] = NOT_SEEN_LATELY_NOTE if is_prequential else NO_RECALL_NOTE
        status = replace(
            status,
            prequential_accuracy=scorecard.accuracy,
            recalls=recalls,
            precisions=self._by_label(scorecard.precisions),
            recall_counts=self._by_label(scorecard.recall_counts),
            precision_counts=self._by_label(scorecard.precision_counts),
            accuracy_curve=tuple(map(_accuracy_point, scorecard.over_time())),
            samples_scored=len(scorecard.predictions),
            confusions=self._confusions(scorecard),
            missing=missing,
        )
        if not recalls:
            return status
        if status.multi_label:
            status = replace(status, micro_f1=scorecard.micro_f1, macro_f1=scorecard.macro_f1)
        if is_prequential and missing:
            # A mean over the labels that came lately would hide the very ones that are forgotten.
            return status
        return replace(
            status,
            retained_accuracy=sum(recalls.values()) / len(recalls),
            worst_recall=0.0 if lost else scorecard.worst_recall,
        )

    def _confusions(self, scorecard: Scorecard) -> tuple[Confusion, ...]:
        confusions = (
            Confusion(self.labels[truth], self.labels[answer], count)
            for (truth, answer), count in scorecard.confusions.most_common()
            if truth in self.labels and answer in self.labels
        )
        return tuple(islice(confusions, MAX_CONFUSIONS))

    def _by_label(self, figures: dict[int, Figure]) -> dict[Label, Figure]:
        """Key figures by label in place of id, leaving out the labels that have gone."""
        return {label: figures[id_] for id_, label in self.labels.items() if id_ in figures}

    def _expert_status(self, expert: Expert, table: ComponentTable) -> ExpertStatus:
        label_ids = sorted(table.labels_of(expert) & self.labels.keys())
        return ExpertStatus(
            id=expert.id,
            labels=[self.labels[id_] for id_ in label_ids],
            born_at=expert.born_at,
            samples=expert.samples,
            parameters=sum(weight.numel() for weight in expert.weights.values()),
            frozen=expert is not table.newest,
        )


def _accuracy_point(scorecard: Scorecard) -> AccuracyPoint:
    samples_seen = int(scorecard.predictions.serials[-1]) + 1
    return AccuracyPoint(samples_seen, scorecard.accuracy, scorecard.mean_recall)


def with_threshold(status: Status, scorecard: Scorecard | None, target_accuracy: float) -> Status:
    """Add the confidence at which answers reach `target_accuracy`, or the reason that none does."""
    threshold = scorecard.threshold(target_accuracy) if scorecard else None
    if threshold:
        confidence, coverage = threshold
        return replace(status, confidence_threshold=confidence, coverage=coverage)
    reason = NOTHING_TESTED_NOTE
    if scorecard:
        reason = (
            f"Among the {len(scorecard.predictions):,} tested samples, too few are answered surely "
            f"enough to promise {100 * target_accuracy:g}%."
        )
    return replace(status, missing=status.missing | {"confidence_threshold": reason})
