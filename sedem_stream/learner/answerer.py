"""The part of a snapshot that answers: from checked inputs to routed samples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch

from sedem_stream.learner.device import Floats, to_device
from sedem_stream.learner.encoder import Encoder
from sedem_stream.learner.expert import Activations
from sedem_stream.learner.inputs import Inputs, Layout
from sedem_stream.learner.intake import Rows
from sedem_stream.learner.model import Model
from sedem_stream.learner.roster import Roster
from sedem_stream.learner.routing import Router, Routing
from sedem_stream.learner.state import stored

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

    @classmethod
    def of(cls, model: Model) -> Self:
        intake, mixture, waiting = model.intake, model.mixture, model.intake.waiting
        for label, rows in mixture.displaced.items():
            waiting = Rows(torch.stack(rows), np.full(len(rows), label)).after(waiting)
        return cls(intake.layout, intake.encoder, mixture.router, waiting)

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
