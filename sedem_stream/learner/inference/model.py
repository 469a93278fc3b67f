"""The part of a snapshot that answers: its schema, its encoder and its router."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from sedem_stream.learner.device import Floats
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.inference.router import Router
from sedem_stream.learner.inputs import Schema
from sedem_stream.learner.stems.encoder import Encoder
from sedem_stream.learner.stream.rows import Rows


@dataclass(frozen=True)
class InferenceModel:
    """The mixture's last step, plus the samples that wait for its next one.

    Those count provisionally, so that an acknowledged label can be predicted at once. Nothing
    provisional goes back into the mixture, which is why batch sizes do not change what it learns.
    """

    schema: Schema
    encoder: Encoder
    committed: Router
    waiting: Rows | None

    @cached_property
    def table(self) -> ComponentTable:
        table = self.committed.table
        labels = self.waiting.labels.tolist() if self.waiting else []
        for label in sorted(set(labels).difference(table.known.tolist())):
            table, _ = table.opened(label)
        return table

    @cached_property
    def router(self) -> Router:
        table, scorer = self.table, self.committed.scorer
        if not self.waiting:
            return self.committed
        if scorer.gaussians is None:
            return Router(table, scorer)
        features, labels = self.waiting.encoded, self.waiting.labels
        elbos: Floats = np.zeros((len(labels), 0))
        # Scoring is dear, and needed only to choose among the looks of one label.
        if table.by_label.sizes[table.known.searchsorted(labels)].max() > 1:
            elbos = self.committed.score(Activations(features)).elbos
        return Router(table, scorer.gaussians.anticipating(features, table.best_own(labels, elbos)))

    def settled(self) -> Self:
        """The same answers, with the waiting samples counted in and no longer held."""
        return replace(self, committed=self.router, waiting=None)
