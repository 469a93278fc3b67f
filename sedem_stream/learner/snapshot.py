"""A model at one moment. It never changes, so predictions need no lock and never wait."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sedem_stream.errors import InvalidInput, NotReady
from sedem_stream.learner.answerer import Answerer
from sedem_stream.learner.device import Ids, beside_learning, full_precision, mark_work, to_device
from sedem_stream.learner.encoder import Encoded
from sedem_stream.learner.inputs import Inputs, Layout, read_inputs
from sedem_stream.learner.reports import Explanation, Label, Prediction, Status
from sedem_stream.learner.routing import Routing
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.state import pack, unpack
from sedem_stream.learner.status import Progress


@dataclass(frozen=True)
class Snapshot:
    settings: Settings
    device: torch.device
    _progress: Progress
    _answerer: Answerer | None
    _learned: torch.cuda.Event | None = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_learned", mark_work(self.device))

    def export(self) -> tuple[Any, dict[str, Tensor]]:
        """What answers and the status need, as a JSON tree and CPU tensors. It cannot learn."""
        with self._reading():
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
        roster = self._answerer.roster if self._answerer else None
        with self._reading():
            return self._progress.status(self.settings, str(self.device), self.layout, roster)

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

        with self._reading():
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
        with self._reading():
            parts = [answerer.router.opinions(*each) for each in answerer.route(self.accept(x))]
        elbos, answers, heads, selectors = map(np.concatenate, zip(*parts, strict=True))

        def named(labels: Ids) -> list[Label]:
            return [self._progress.labels[label] for label in labels.tolist()]

        return Explanation(
            expert_ids=[expert.id for expert in answerer.roster.serving],
            expert_elbos=elbos,
            answers=[named(column) for column in answers.T],
            head_only=named(heads),
            selector_only=named(selectors),
        )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Readers share what they derive lazily, so on a GPU they must share one queue of work."""
        with beside_learning(self.device, self._learned), full_precision(self.device):
            yield

    def _ready(self) -> Answerer:
        if self._answerer is None or not len(self._answerer.roster.known):
            raise NotReady("the model has no label to answer with; teach it one first")
        return self._answerer
