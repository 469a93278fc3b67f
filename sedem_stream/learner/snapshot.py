"""A model at one moment. It never changes, so predictions need no lock and never wait."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from sedem_stream.errors import InvalidInput, NotReady
from sedem_stream.learner.encoder import Encoder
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

stored(Router)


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
        for label in sorted(set(labels).difference(roster.known)):
            roster, _ = roster.opened(label)
        return roster

    @cached_property
    def router(self) -> Router:
        if not self.waiting:
            return self.committed
        scores = self.committed.score(Activations(self.waiting.values))
        components = self.roster.best_own(self.waiting.labels, scores.elbos)
        return Router(self.roster, self.committed.scorer.including(scores.whitened, components))

    def settled(self) -> Self:
        """The same answers, with the waiting samples counted in and no longer held."""
        return replace(self, committed=self.router, waiting=None)

    def route(self, inputs: Inputs) -> Iterator[tuple[Activations, Routing]]:
        for chunk in inputs.values.split(CHUNK):
            samples = Activations(self.encoder(chunk))
            yield samples, self.router.route(samples, self.router.score(samples))


@dataclass(frozen=True)
class Snapshot:
    settings: Settings
    device: torch.device
    _progress: Progress
    _answerer: Answerer | None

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
        waiting = intake.waiting_features
        for label, rows in mixture.displaced.items():
            labels = torch.full((len(rows),), label, device=device)
            waiting = Rows(torch.stack(rows), labels).after(waiting)
        answerer = Answerer(intake.layout, intake.encoder, mixture.router, waiting)
        return cls(settings, device, progress, answerer)

    def export(self) -> tuple[Any, dict[str, Tensor]]:
        """What answers and the status need, as a JSON tree and CPU tensors. It cannot learn."""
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

    @torch.inference_mode()
    def predict(self, x: Any, top_k: int = 1, false_alarm_rate: float = 0.05) -> Prediction:
        """Answer each sample alone. `unknown` is set for that share of known labels' samples."""
        if top_k < 1:
            raise InvalidInput(f"top_k must be at least 1, not {top_k}")
        if not 0 < false_alarm_rate < 1:
            raise InvalidInput(f"false_alarm_rate must lie between 0 and 1, not {false_alarm_rate}")
        answerer, calibration = self._ready(), self._progress.record.calibration
        known = answerer.roster.known

        def summarise(routing: Routing) -> tuple[Tensor, ...]:
            columns = routing.logits.topk(min(top_k, len(known))).indices
            probabilities = calibration.probabilities(routing.logits).gather(1, columns)
            return probabilities, columns, routing.experts, routing.novelty

        parts = [summarise(routing) for _, routing in answerer.route(self.accept(x))]
        probabilities, columns, experts, novelty = (
            torch.cat(part).cpu().numpy() for part in zip(*parts, strict=True)
        )
        names = self._progress.labels
        top_labels = [[names[known[column]] for column in row] for row in columns.tolist()]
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
        places = [place for place, each in enumerate(roster.experts) if roster.labels_of(each)]
        experts = [roster.experts[place] for place in places]
        elbos, answers, heads, selectors = [], [], [], []
        for samples, routing in answerer.route(self.accept(x)):
            blended, by_head = [], []
            for expert in experts:
                opinion = router.consult(expert, samples, routing.scores)
                blended.append(opinion.components[opinion.logits.argmax(1)])
                by_head.append(opinion.components[router.objections(expert, samples).argmax(1)])
            elbos.append(routing.expert_elbos[:, places])
            answers.append(torch.stack(blended))
            heads.append(torch.stack(by_head).gather(0, elbos[-1].argmax(1)[None])[0])
            selectors.append(routing.scores.elbos.argmax(1))

        def named(components: Tensor) -> list[Label]:
            return [self._progress.labels[label] for label in roster.labels[components].tolist()]

        return Explanation(
            expert_ids=[expert.id for expert in experts],
            expert_elbos=torch.cat(elbos).cpu().numpy(),
            answers=[named(row) for row in torch.cat(answers, 1)],
            head_only=named(torch.cat(heads)),
            selector_only=named(torch.cat(selectors)),
        )

    def _ready(self) -> Answerer:
        if self._answerer is None or not self._answerer.roster.known:
            raise NotReady("the model has no label to answer with; teach it one first")
        return self._answerer
