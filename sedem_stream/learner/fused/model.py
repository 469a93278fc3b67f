"""A snapshot's tensors, arranged once as the arguments of the kernels."""

from typing import Self

import numpy as np
from torch import Tensor

from sedem_stream.device import Floats
from sedem_stream.learner.experts.column_network import ColumnNetwork
from sedem_stream.learner.experts.networks import Mlp
from sedem_stream.learner.fused import ensemble, neighbours, recent, routing, shortlist, stems
from sedem_stream.learner.fused.arrays import require, shaped
from sedem_stream.learner.inference.ensemble import SOURCES, Answers
from sedem_stream.learner.inference.model import InferenceModel
from sedem_stream.learner.memory.codes import coding_for
from sedem_stream.learner.memory.recent import SOURCES as LATEST_SOURCES
from sedem_stream.learner.selectors.decoders import Decoders

# Further down a shortlist, a label that is not on it could belong.
MOST_RANKED = 16


class FusedModel:
    """It keeps the plain model, whose tensors the kernels know only by their addresses."""

    def __init__(self, model: InferenceModel, decoders: Decoders) -> None:
        table, indexes = model.ensemble.router.table, model.ensemble.indexes
        gaussians, experts = routing.gaussians_of(decoders), routing.experts_of(table)
        coding, kept = neighbours.memory_of(indexes[0]) if indexes else neighbours.no_memory()
        waiting = neighbours.waiting_of(indexes[1], kept) if indexes[1:] else neighbours.NO_WAITING
        labels, means = shortlist.labels_of(table), shortlist.means_of(decoders)
        self._parts = gaussians, experts, labels, means, coding, kept, waiting
        self._model, self._table, self._point_width = model, table, kept.points.shape[1]
        self._latest: recent.Latest | None = None

        self._width = width = gaussians.points.shape[1] // 2 + 2 * experts.columns
        require(len(gaussians.counts) == len(table.labels))
        require(experts.columns or width == experts.inputs)
        require(not indexes or indexes[0].coding == coding_for(table.newest.network, width, []))

    @classmethod
    def of(cls, model: InferenceModel) -> Self | None:
        """None for the paper's networks or selector, and for rows with several fields."""
        network, decoders = model.table.newest.network, model.ensemble.router.scorer.gaussians
        is_known = len(model.encoder.fields) == 1 and type(network) in (Mlp, ColumnNetwork)
        return cls(model, decoders) if decoders and is_known else None

    def can_rank(self, log_prior: Floats | None, top_k: int) -> bool:
        """A shortlist knows nothing of the latest rows, which stand in for a missing prior."""
        are_all_scored = len(self._table.known) <= shortlist.ALL_SCORED
        return are_all_scored or (top_k <= MOST_RANKED and log_prior is not None)

    def encode(self, inputs: dict[str, Tensor]) -> Floats:
        features = stems.encode(self._model.encoder, inputs)
        return shaped(features, len(features), self._width)

    def answer(self, features: Floats, log_prior: Floats | None, top_k: int) -> Answers:
        """As `Ensemble.answer`."""
        plain, fitted, known = self._model.ensemble, self._model.calibration, self._table.known
        latest, sources = recent.NO_LATEST, shaped(fitted.weights, SOURCES if plain.indexes else 0)
        if log_prior is None:
            assert plain.latest and plain.indexes
            latest = self._latest or recent.latest_of(plain.latest, known, self._point_width)
            self._latest, log_prior = latest, np.zeros(1, np.float32)
            sources = shaped(fitted.recent_weights, SOURCES + LATEST_SOURCES)
        weights = ensemble.Calibrated(float(fitted.sharpness), float(fitted.power), sources)

        def answered(trust_in_copies: float) -> ensemble.Ranking:
            asked = log_prior, trust_in_copies, min(int(top_k), len(known))
            return ensemble.answer(features, *self._parts, latest, weights, *asked)

        fullest = max(plain.indexes, key=lambda index: len(index.memory), default=None)
        found = answered(assumed := fullest.assumed_trust if fullest else 1.0)
        if fullest and found.has_copies and fullest.trust_in_copies != assumed:
            found = answered(fullest.trust_in_copies)
        experts = self._table.by_owner.keys[found.experts]
        return Answers(known[found.labels], found.probabilities, experts, found.novelty)
