"""The part of a snapshot that answers: its schema, its encoder and its ensemble."""

from dataclasses import dataclass, replace
from types import ModuleType
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import Ids
from sedem_stream.features.inputs import Schema
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner.evaluation.fitting import Cases, fit_calibration
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.inference.calibration import Calibration
from sedem_stream.learner.inference.ensemble import Ensemble
from sedem_stream.learner.inference.router import Router
from sedem_stream.learner.inference.weighting import Weighting
from sedem_stream.learner.memory.samples import Memory
from sedem_stream.learner.stream.rows import Rows

# Waiting samples that are at most this share of their component would hardly move its mean.
NEGLIGIBLE = 1 / 8
# Nor would any number of them, once it has had this many.
MATURE = 64


@dataclass(frozen=True)
class Recalibration:
    """What a model needs to calibrate on its waiting samples too, while they are much of it."""

    cases: list[Cases]
    weighting: Weighting


@dataclass(frozen=True)
class InferenceModel:
    """The mixture's last step, plus the samples that wait for its next one.

    Those count provisionally, so that an acknowledged label can be predicted at once. Nothing
    provisional goes back into the mixture, which is why batch sizes do not change what it learns.
    """

    schema: Schema
    encoder: Encoder
    committed: Ensemble
    fitted: Calibration
    waiting: Rows | None = None
    recalibration: Recalibration | None = None
    held: int = 0
    """The first so many waiting samples have had their step, and wait for a verdict of drift."""
    is_calm: bool = False
    """Whether no label of the last step was new, or may have been drifting."""

    @cached_property
    def table(self) -> ComponentTable:
        table = self.committed.router.table
        labels = self.waiting.labels.tolist() if self.waiting else []
        for label in sorted(set(labels).difference(table.known.tolist())):
            table, _ = table.opened(label)
        return table

    @cached_property
    def ensemble(self) -> Ensemble:
        committed, scorer = self.committed, self.committed.router.scorer
        if not self.waiting:
            return committed
        if scorer.gaussians is None:
            return Ensemble(Router(self.table, scorer))
        router, components = committed.router, self._waiting_components
        if not (committed.indexes and self._are_negligible(scorer.gaussians.centres.counts)):
            router = Router(self.table, scorer.gaussians.anticipating(self._features, components))
        if not committed.indexes:
            return Ensemble(router)
        waiting = Memory.of(self._codes(), components, self.waiting.ids)
        return committed.including(router, waiting, self.waiting.labels[self.held :])

    @cached_property
    def calibration(self) -> Calibration:
        if not (self.recalibration and self.waiting):
            return self.fitted
        # No covariance has been factored with them in it.
        ordinals = np.full(len(self.waiting), np.iinfo(np.int64).max)
        waiting = Cases(self._features, self._waiting_components, ordinals)
        cases = (*self.recalibration.cases, waiting)
        routed = [chunk for each in cases for chunk in each.routed(self.ensemble)]
        fitted = fit_calibration(routed, [], self.ensemble, self.recalibration.weighting)
        return replace(fitted, recent_weights=self.fitted.recent_weights)

    def settled(self) -> Self:
        """The same answers, with the waiting samples counted in."""
        return type(self)(self.schema, self.encoder, self.ensemble, self.calibration)

    def _are_negligible(self, counts: Ids) -> bool:
        """Then the waiting samples count as neighbours alone, which costs a snapshot far less."""
        if not self.is_calm and self.committed.latest is None:
            return False
        added = np.bincount(self._waiting_components, minlength=len(counts))
        return len(added) == len(counts) and bool(
            ((added <= NEGLIGIBLE * counts) | (counts >= MATURE)).all()
        )

    def _codes(self) -> Tensor:
        assert self.waiting
        if self.waiting.features is not None or not self.encoder.columns:
            return self.committed.indexes[0].coding.codes(self._features)
        if stems := self._compiled_stems():
            return torch.from_numpy(stems.cells(self.encoder, self.waiting.inputs))
        return self.encoder.cells(self.waiting.inputs)

    @cached_property
    def _features(self) -> Tensor:
        assert self.waiting
        if self.waiting.features is not None:
            return self.waiting.features
        if stems := self._compiled_stems():
            return torch.from_numpy(stems.encode(self.encoder, self.waiting.inputs))
        return self.encoder(self.waiting.inputs)

    def _compiled_stems(self) -> ModuleType | None:
        """A table's waiting rows are encoded for each snapshot, and so as often as a query is."""
        if self.encoder.device.type != "cpu":
            return None
        # Only now, since importing Numba takes a while.
        from sedem_stream.learner.fused import stems

        return stems

    @cached_property
    def _waiting_components(self) -> Ids:
        assert self.waiting
        table, labels = self.table, self.waiting.labels
        places, groups = table.known.searchsorted(labels), table.by_label
        # Scoring is dear, and needed only to choose among the looks of one label.
        if groups.sizes[places].max() == 1:
            return groups.members[groups.starts[places]]
        elbos = self.committed.router.score(Activations(self._features)).elbos
        return table.best_own(labels, elbos)
