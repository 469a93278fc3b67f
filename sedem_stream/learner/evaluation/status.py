"""A model's figures, taken cheaply at each snapshot and put into a `Status` only when asked for."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Self

from torch import Tensor

from sedem_client.results import AccuracyPoint, Label, Status
from sedem_client.results import Expert as ExpertStatus
from sedem_stream.features.inputs import Schema
from sedem_stream.features.inputs.labels import Vocabulary
from sedem_stream.learner.evaluation.evaluator import PROBES_TO_BE_WORST, Evaluation
from sedem_stream.learner.events import EventLog, named
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Expert
from sedem_stream.learner.pipeline import Pipeline
from sedem_stream.settings import Settings


@dataclass(frozen=True)
class Statistics:
    samples_seen: int
    labels: dict[int, Label]
    counts: dict[int, int]
    evaluation: Evaluation = field(default_factory=Evaluation)
    events: EventLog = field(default_factory=EventLog)
    buffer_size: int = 0
    signal: float = 0.0
    losses: dict[str, Tensor | float | None] = field(default_factory=dict)
    misfits: tuple[str, ...] = ()
    memory_samples: int = 0
    memory_bytes: int = 0
    displaced: tuple[int, ...] = ()
    """Labels whose every component drift has given to another."""

    @classmethod
    def of(cls, samples_seen: int, vocabulary: Vocabulary, pipeline: Pipeline | None) -> Self:
        labels, counts = dict(vocabulary.labels), dict(vocabulary.counts)
        if pipeline is None:
            return cls(samples_seen, labels, counts)
        mixture, memory = pipeline.mixture, pipeline.mixture.memory
        return cls(
            samples_seen,
            labels,
            counts,
            evaluation=pipeline.evaluator.evaluation,
            events=mixture.events,
            buffer_size=len(mixture.trainer.buffer),
            signal=mixture.signal,
            losses={"classifier": mixture.trainer.loss, "selector": mixture.selector_loss},
            misfits=pipeline.misfit.reported,
            memory_samples=len(memory or ()),
            memory_bytes=len(memory) * memory.bytes_per_sample if memory else 0,
            displaced=tuple(pipeline.drift.windows.keys() - set(mixture.table.known.tolist())),
        )

    def status(
        self, settings: Settings, device: str, schema: Schema | None, table: ComponentTable | None
    ) -> Status:
        lost = dict.fromkeys(self.displaced, 0.0)
        recalls, totals = self.evaluation.recalls() | lost, self.events.totals
        steadied = self.evaluation.recalls(PROBES_TO_BE_WORST) | lost
        return Status(
            device=device,
            input=str(schema) if schema else None,
            samples_seen=self.samples_seen,
            labels={label: self.counts[id] for id, label in self.labels.items()},
            recalls={label: recalls[id] for id, label in self.labels.items() if id in recalls},
            experts=[self._describe(expert, table) for expert in table.experts] if table else [],
            buffer_size=self.buffer_size,
            buffer_capacity=settings.buffer_capacity,
            expansions=totals.get("expansion", 0),
            expansion_signal=self.signal,
            expansion_threshold=settings.diversity_threshold,
            prequential_accuracy=self.evaluation.prequential_accuracy,
            retained_accuracy=fmean(recalls.values()) if recalls else None,
            worst_recall=min(steadied.values(), default=None),
            losses={part: float(loss) for part, loss in self.losses.items() if loss is not None},
            drifts={kind: totals.get(kind, 0) for kind in ("new_answer", "new_look")},
            events=named(self.events.latest, self.labels),
            columns=schema.columns if schema else (),
            misfits=self.misfits,
            prior=settings.prior_for(bool(schema and schema.columns)),
            memory_samples=self.memory_samples,
            memory_bytes=self.memory_bytes,
            accuracy_curve=tuple(AccuracyPoint(*point) for point in self.evaluation.curve),
        )

    def _describe(self, expert: Expert, table: ComponentTable) -> ExpertStatus:
        return ExpertStatus(
            id=expert.id,
            labels=[self.labels[label] for label in sorted(table.labels_of(expert))],
            born_at=expert.born_at,
            samples=expert.samples,
            parameters=sum(weight.numel() for weight in expert.weights.values()),
            frozen=expert is not table.newest,
        )
