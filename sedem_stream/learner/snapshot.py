"""A model at one moment. It never changes, so predictions need no lock and never wait."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sedem_stream.errors import InvalidInput, NotReady
from sedem_stream.learner.device import Floats, Ids, beside_learning, mark_work, to_device
from sedem_stream.learner.encoder import Encoded, Encoder
from sedem_stream.learner.expert import Activations
from sedem_stream.learner.inputs import Inputs, Layout, read_inputs
from sedem_stream.learner.inputs.tables import TableLayout
from sedem_stream.learner.intake import Intake, Rows
from sedem_stream.learner.mixture import Mixture
from sedem_stream.learner.reports import Explanation, Label, Prediction, Status
from sedem_stream.learner.roster import Roster
from sedem_stream.learner.routing import Router, Routing
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.state import pack, stored, unpack
from sedem_stream.learner.status import Progress

# Rows routed at a time: it bounds the working memory of a large request.
CHUNK = 256


@stored
@dataclass(frozen=True)
class Answerer:
    """The mixture's last step, plus the samples that wait for its next one.

    Those count provisionally, so that an acknowledged label can be predicted at once. Nothing
    provisional goes back into the mixture, which is why batch sizes do not change what it learns.
    """

    layout: Layout
    encoder: Encoder
    committed: Router
    waiting: Rows | None

    @cached_property
    def roster(self) -> Roster:
        roster = self.committed.roster
        labels = self.waiting.labels.tolist() if self.waiting else []
        for label in sorted(set(labels).difference(roster.known.tolist())):
            roster, _ = roster.opened(label)
        return roster

    @cached_property
    def router(self) -> Router:
        if not self.waiting:
            return self.committed
        roster, features, labels = self.roster, self.waiting.values, self.waiting.labels
        elbos: Floats = np.zeros((len(labels), 0))
        # Scoring is dear, and needed only to choose among the looks of one label.
        if roster.by_label.sizes[roster.known.searchsorted(labels)].max() > 1:
            elbos = self.committed.score(Activations(features)).elbos
        components = roster.best_own(labels, elbos)
        return Router(roster, self.committed.scorer.anticipating(features, components))

    def settled(self) -> Self:
        """The same answers, with the waiting samples counted in and no longer held."""
        return replace(self, committed=self.router, waiting=None)

    def route(self, inputs: Inputs) -> Iterator[tuple[Activations, Routing]]:
        for start in range(0, len(inputs), CHUNK):
            chunk = to_device(inputs.values[start : start + CHUNK], self.encoder.centre.device)
            samples = Activations(self.encoder(chunk))
            yield samples, self.router.route(samples, self.router.score(samples))


@dataclass(frozen=True)
class Snapshot:
    settings: Settings
    device: torch.device
    _progress: Progress
    _answerer: Answerer | None
    _learned: torch.cuda.Event | None = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_learned", mark_work(self.device))

    @classmethod
    def of(
        cls,
        settings: Settings,
        device: torch.device,
        progress: Progress,
        intake: Intake | None,
        mixture: Mixture | None,
    ) -> Self:
        if intake is None or mixture is None:
            return cls(settings, device, progress, None)
        waiting = intake.waiting
        for label, rows in mixture.displaced.items():
            waiting = Rows(torch.stack(rows), np.full(len(rows), label)).after(waiting)
        answerer = Answerer(intake.layout, intake.encoder, mixture.router, waiting)
        return cls(settings, device, progress, answerer)

    def export(self) -> tuple[Any, dict[str, Tensor]]:
        """What answers and the status need, as a JSON tree and CPU tensors. It cannot learn."""
        with beside_learning(self.device, self._learned):
            answerer = self._answerer.settled() if self._answerer else None
            return pack((self.settings, self._progress, answerer))

    @classmethod
    def restore(cls, tree: Any, tensors: dict[str, Tensor], device: torch.device) -> Self:
        """Shares the `tensors` that are on `device` already, since a snapshot changes none."""
        settings, progress, answerer = unpack(tree, tensors, device, copy=False)
        return cls(settings, device, progress, answerer)

    @property
    def samples_seen(self) -> int:
        return self._progress.samples_seen

    @property
    def layout(self) -> Layout | None:
        return self._answerer.layout if self._answerer else None

    @cached_property
    def status(self) -> Status:
        answerer = self._answerer
        input, roster = (str(answerer.layout), answerer.roster) if answerer else (None, None)
        status = self._progress.status(self.settings, str(self.device), input, roster)
        layout = self.layout
        return replace(status, columns=layout.columns if isinstance(layout, TableLayout) else ())

    def accept(self, x: Any) -> Inputs:
        """Check a query, or refuse it. The result can stand in for `x`."""
        return read_inputs(x, self._ready().layout, self.settings, may_grow=False)

    def can_encode(self, rows: int) -> bool:
        return self._answerer is not None and self._answerer.encoder.takes_whole(rows)

    def encode(self, x: Any) -> Encoded:
        """Do the part of learning a batch that needs no writer. Only if `can_encode` it."""
        assert self._answerer is not None
        encoder = self._answerer.encoder
        inputs = read_inputs(x, self.layout, self.settings, may_grow=False)
        return Encoded(inputs, encoder, encoder(to_device(inputs.values, self.device)))

    @torch.inference_mode()
    def predict(self, x: Any, top_k: int = 1, false_alarm_rate: float = 0.05) -> Prediction:
        """Answer each sample alone. `unknown` is set for that share of known labels' samples."""
        if top_k < 1:
            raise InvalidInput(f"top_k must be at least 1, not {top_k}")
        if not 0 < false_alarm_rate < 1:
            raise InvalidInput(f"false_alarm_rate must lie between 0 and 1, not {false_alarm_rate}")
        answerer, calibration = self._ready(), self._progress.record.calibration
        roster, names = answerer.roster, self._progress.labels

        def summarise(routing: Routing) -> tuple[NDArray[Any], ...]:
            columns = (-routing.logits).argsort(stable=True)[:, :top_k]
            rows = np.arange(len(columns))[:, None]
            probabilities = calibration.probabilities(routing.logits)[rows, columns]
            return probabilities, columns, roster.by_owner.keys[routing.places], routing.novelty

        with beside_learning(self.device, self._learned):
            parts = [summarise(routing) for _, routing in answerer.route(self.accept(x))]
        probabilities, columns, experts, novelty = map(np.concatenate, zip(*parts, strict=True))
        top_labels = [[names[label] for label in row] for row in roster.known[columns].tolist()]
        return Prediction(
            labels=[row[0] for row in top_labels],
            confidences=probabilities[:, 0].copy(),
            experts=experts,
            novelty=novelty,
            unknown=novelty > calibration.threshold(false_alarm_rate),
            top_labels=top_labels,
            top_probabilities=probabilities,
        )

    def explain(self, x: Any) -> Explanation:
        """What every expert, and each part of the routed one, would have answered."""
        answerer = self._ready()
        router, roster = answerer.router, answerer.roster
        elbos, answers, heads, selectors = [], [], [], []
        for samples, routing in answerer.route(self.accept(x)):
            blended, by_head = [], []
            for place, (_, components) in enumerate(roster.by_owner):
                own = router.route(samples, routing.scores, np.full(len(samples), place))
                blended.append(roster.known[own.logits.argmax(1)])
                objections = router.objections(roster.serving[place], samples)[:, components]
                by_head.append(roster.labels[components[objections.argmax(1)]])
            elbos.append(router.expert_elbos(routing.scores))
            answers.append(np.stack(blended))
            heads.append(np.stack(by_head)[routing.places, np.arange(len(samples))])
            selectors.append(roster.labels[routing.scores.elbos.argmax(1)])

        def named(labels: Ids) -> list[Label]:
            return [self._progress.labels[label] for label in labels.tolist()]

        return Explanation(
            expert_ids=[expert.id for expert in roster.serving],
            expert_elbos=np.concatenate(elbos),
            answers=[named(row) for row in np.concatenate(answers, 1)],
            head_only=named(np.concatenate(heads)),
            selector_only=named(np.concatenate(selectors)),
        )

    def _ready(self) -> Answerer:
        if self._answerer is None or not len(self._answerer.roster.known):
            raise NotReady("the model has no label to answer with; teach it one first")
        return self._answerer
