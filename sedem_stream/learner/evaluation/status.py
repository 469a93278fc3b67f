"""A model's figures, taken cheaply at each snapshot and put into a `Status` only when asked for."""

from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Self, TypeVar

from torch import Tensor

from sedem_client.results import AccuracyPoint, Confusion, Label, Status
from sedem_client.results import Expert as ExpertStatus
from sedem_stream.features.inputs.labels import Vocabulary
from sedem_stream.learner.deferral.track_record import TrackRecord
from sedem_stream.learner.evaluation.scorecard import Scorecard
from sedem_stream.learner.events import EventLog, named
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Expert
from sedem_stream.learner.inference.model import InferenceModel
from sedem_stream.learner.inference.priors import prior_in_force
from sedem_stream.learner.pipeline import Pipeline
from sedem_stream.learner.samples.selection import memory_capacity
from sedem_stream.settings import Settings

Figure = TypeVar("Figure")

MOST_CONFUSIONS = 10

NO_TRIALS = "No label has two different samples yet, so none can be left out and tested."
NO_RECALL = "A label needs two different samples for a recall."
NOT_LATELY = "This model is tested on its latest samples, and some labels are not among them."


@dataclass(frozen=True)
class Statistics:
    samples_seen: int
    labels: dict[int, Label]
    counts: dict[int, int]
    events: EventLog = field(default_factory=EventLog)
    buffer_size: int = 0
    signal: float = 0.0
    losses: dict[str, Tensor | float | None] = field(default_factory=dict)
    misfits: tuple[str, ...] = ()
    displaced: tuple[int, ...] = ()
    """Labels whose every component drift has given to another."""
    track_record: TrackRecord | None = None
    """Of a model that stands in front of a teacher."""

    @classmethod
    def of(cls, samples_seen: int, vocabulary: Vocabulary, pipeline: Pipeline | None) -> Self:
        labels, counts = dict(vocabulary.labels), dict(vocabulary.counts)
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
            displaced=tuple(pipeline.drift.windows.keys() - set(mixture.table.known.tolist())),
        )

    def status(self, settings: Settings, device: str, model: InferenceModel | None) -> Status:
        """Describe the model, with none of the scorecard's figures yet."""
        totals, schema = self.events.totals, model.schema if model else None
        status = Status(
            device=device,
            input=str(schema) if schema else None,
            samples_seen=self.samples_seen,
            labels={label: self.counts[id] for id, label in self.labels.items()},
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
            events=named(self.events.latest, self.labels),
            misfits=self.misfits,
            prior=prior_in_force(settings, schema),
            multi_label=settings.multi_label,
            missing=dict.fromkeys(("prequential_accuracy", "recalls"), NO_TRIALS),
        )
        if model is None:
            return status
        scalers = model.encoder.scalers.values()
        numeric = {column for scaler in scalers for column in scaler.numeric_columns}
        kept = len(model.samples) + len(model.waiting or ())
        remembered = min(kept, memory_capacity(model.samples, settings))
        if settings.multi_label and self.labels and len(model.table.known):
            calibration = model.ensemble.calibration
            assert calibration
            by_id = zip(calibration.labels.tolist(), calibration.thresholds.tolist(), strict=True)
            status = replace(status, thresholds=self._by_label(dict(by_id)))
        return replace(
            status,
            experts=[self._describe(expert, model.table) for expert in model.table.experts],
            columns=model.schema.columns,
            reading=model.schema.reading,
            inputs=model.schema.kinds(numeric),
            memory_samples=remembered,
            memory_bytes=remembered * model.samples.bytes_per_sample,
        )

    def scored(self, status: Status, scorecard: Scorecard, is_prequential: bool) -> Status:
        """Add the scorecard's figures."""
        lost = [label for label in self.displaced if label not in scorecard.recalls]
        recalls = self._by_label(scorecard.recalls | dict.fromkeys(lost, 0.0))
        missing = {}
        if len(recalls) < len(self.labels):
            missing["recalls"] = NOT_LATELY if is_prequential else NO_RECALL
        curve = (
            AccuracyPoint(int(part.trials.serials[-1]) + 1, part.accuracy, part.mean_recall)
            for part in scorecard.stretches()
        )
        status = replace(
            status,
            prequential_accuracy=scorecard.accuracy,
            recalls=recalls,
            precisions=self._by_label(scorecard.precisions),
            recall_counts=self._by_label(scorecard.recall_counts),
            precision_counts=self._by_label(scorecard.precision_counts),
            accuracy_curve=tuple(curve),
            samples_scored=len(scorecard.trials),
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
            for (truth, answer), count in scorecard.mistakes.most_common()
            if truth in self.labels and answer in self.labels
        )
        return tuple(islice(confusions, MOST_CONFUSIONS))

    def _by_label(self, figures: dict[int, Figure]) -> dict[Label, Figure]:
        return {label: figures[id] for id, label in self.labels.items() if id in figures}

    def _describe(self, expert: Expert, table: ComponentTable) -> ExpertStatus:
        return ExpertStatus(
            id=expert.id,
            labels=[self.labels[id] for id in sorted(table.labels_of(expert) & self.labels.keys())],
            born_at=expert.born_at,
            samples=expert.samples,
            parameters=sum(weight.numel() for weight in expert.weights.values()),
            frozen=expert is not table.newest,
        )


def with_threshold(status: Status, scorecard: Scorecard | None, target_accuracy: float) -> Status:
    """Add the confidence at which answers reach `target_accuracy`, or the reason that none does."""
    if scorecard and (threshold := scorecard.threshold(target_accuracy)):
        confidence, coverage = threshold
        return replace(status, confidence_threshold=confidence, coverage=coverage)
    reason = NO_TRIALS
    if scorecard:
        reason = (
            f"Among the {len(scorecard.trials):,} tested samples, too few are answered surely "
            f"enough to promise {100 * target_accuracy:g}%."
        )
    return replace(status, missing=status.missing | {"confidence_threshold": reason})
