"""A model's figures, taken cheaply at each snapshot and put into a `Status` only when asked for."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Self

from torch import Tensor

from sedem_stream.learner.examiner import Record
from sedem_stream.learner.expert import Expert
from sedem_stream.learner.history import Change, History
from sedem_stream.learner.inputs import Layout
from sedem_stream.learner.inputs.tables import TableLayout
from sedem_stream.learner.labels import Vocabulary
from sedem_stream.learner.model import Model
from sedem_stream.learner.reports import Event, ExpertStatus, Label, LabelStatus, Status
from sedem_stream.learner.roster import Roster
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.state import stored


def describe_changes(changes: Iterable[Change], labels: dict[int, Label]) -> list[Event]:
    return [
        Event(
            each.kind, each.at, each.expert, None if each.label is None else labels.get(each.label)
        )
        for each in changes
    ]


@stored
@dataclass(frozen=True)
class Progress:
    samples_seen: int
    labels: dict[int, Label]
    counts: dict[int, int]
    record: Record = field(default_factory=Record)
    history: History = field(default_factory=History)
    buffer_size: int = 0
    signal: float = 0.0
    losses: dict[str, Tensor | float | None] = field(default_factory=dict)

    @classmethod
    def of(cls, samples_seen: int, vocabulary: Vocabulary, model: Model | None) -> Self:
        labels, counts = dict(vocabulary.labels), dict(vocabulary.counts)
        if model is None:
            return cls(samples_seen, labels, counts)
        mixture = model.mixture
        return cls(
            samples_seen,
            labels,
            counts,
            record=mixture.examiner.record,
            history=mixture.history,
            buffer_size=len(mixture.trainer.buffer),
            signal=mixture.signal,
            losses={"classifier": mixture.trainer.loss, "selector": mixture.selector_loss},
        )

    def status(
        self, settings: Settings, device: str, layout: Layout | None, roster: Roster | None
    ) -> Status:
        recalls, totals = self.record.recalls, self.history.totals
        return Status(
            device=device,
            input=str(layout) if layout else None,
            samples_seen=self.samples_seen,
            labels=[
                LabelStatus(label, self.counts[id], recalls.get(id))
                for id, label in self.labels.items()
            ],
            experts=[self._describe(expert, roster) for expert in roster.experts] if roster else [],
            buffer_size=self.buffer_size,
            buffer_capacity=settings.buffer_capacity,
            expansions=totals.get("expansion", 0),
            expansion_signal=self.signal,
            expansion_threshold=settings.diversity_threshold,
            prequential_accuracy=self.record.prequential_accuracy,
            retained_accuracy=fmean(recalls.values()) if recalls else None,
            worst_recall=min(recalls.values(), default=None),
            losses={part: float(loss) for part, loss in self.losses.items() if loss is not None},
            drifts={kind: totals.get(kind, 0) for kind in ("new_look", "new_answer")},
            events=describe_changes(self.history.latest, self.labels),
            columns=layout.columns if isinstance(layout, TableLayout) else (),
        )

    def _describe(self, expert: Expert, roster: Roster) -> ExpertStatus:
        return ExpertStatus(
            id=expert.id,
            labels=[self.labels[label] for label in sorted(roster.labels_of(expert))],
            born_at=expert.born_at,
            samples=expert.samples,
            parameters=sum(weight.numel() for weight in expert.weights.values()),
            frozen=expert is not roster.newest,
        )
