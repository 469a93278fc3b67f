"""From features to an answer: route, calibrate, weigh the memory's evidence, apply the prior."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from sedem_stream.learner.device import Floats, Ids, to_host
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.inference.calibration import Calibration, softmax
from sedem_stream.learner.inference.router import Router, Routing
from sedem_stream.learner.inference.weighting import Weighting
from sedem_stream.learner.memory import neighbours, recent
from sedem_stream.learner.memory.neighbours import Index
from sedem_stream.learner.memory.recent import RecentRows
from sedem_stream.learner.memory.samples import Memory
from sedem_stream.learner.stream.rows import Rows

# The sources of evidence. Under the prior `recent`, those of the latest rows follow.
ROUTED, NETWORK, NEIGHBOURS, COPIES, NEAR_COPIES, LOG_COUNT = range(SOURCES := 6)
# For rows with several fields, each field's own decoders and neighbours come between.
FIELD_SOURCES = [ROUTED, NEIGHBOURS]
# Beyond about this many nats, a source's doubt of a label grows only as its log.
DOUBT = 8.0
# The network's say on a label grows from nothing to full between these counts of its samples.
FIRST_SAY, FULL_SAY = 16, 128
# A label is scarce with under this share of the samples that the memory has of the commonest.
SCARCE = 0.25


X = dict(r=.25, rd=.5, n=10, nd=6, tr=.5, trd=.3, tn=2, tnd=3, jr=.3, jn=2, net=.4)


class Answers(NamedTuple):
    labels: Ids
    """`[rows, top k]`, best first."""
    probabilities: Floats
    experts: Ids
    novelty: Floats


@dataclass(frozen=True)
class Ensemble:
    """The routed expert and, if the model has a memory, the sources that rest on that."""

    router: Router
    indexes: tuple[Index, ...] = ()
    """The memory, then any samples that wait for their step."""
    latest: RecentRows | None = None

    def answer(
        self, samples: Activations, calibration: Calibration, log_prior: Floats | None, top_k: int
    ) -> Answers:
        table, (logits, routing) = self.router.table, self.logits(samples, calibration, log_prior)
        best = (-logits).argsort(stable=True)[:, :top_k]
        probabilities = np.take_along_axis(softmax(logits), best, 1).astype(np.float32)
        experts = table.by_owner.keys[routing.places]
        return Answers(table.known[best], probabilities, experts, routing.novelty)

    def logits(
        self, samples: Activations, calibration: Calibration, log_prior: Floats | None
    ) -> tuple[Floats, Routing]:
        """With no `log_prior` over the known labels, the latest rows stand in for one."""
        routing = self.router.route(samples, self.router.score(samples))
        logits = calibration.logits(routing.logits)
        if log_prior is None:
            evidence = self.with_latest(self.evidence(samples, logits), samples.features)
            return evidence @ calibration.recent_weights, routing
        if self.indexes:
            logits = self.evidence(samples, logits) @ calibration.weights
        return logits + log_prior, routing

    def evidence(
        self,
        samples: Activations,
        routed: Floats,
        *,
        is_kept: bool = False,
        left_out: tuple[Ids, Ids] | None = None,
    ) -> Floats:
        """`[rows, known labels, sources]`, given the routed expert's calibrated logits.

        Samples that are kept get the evidence that they would if they were not, as far as can be.
        It comes nearer with their components and ordinals, `left_out`.
        """
        whole = self._evidence(samples, routed, is_kept)
        if not (decoders := self.router.scorer.gaussians) or not decoders.fields:
            return whole
        parts, whole[..., NETWORK] = [], 0
        for field, (rows, features) in zip(self._fields, decoders.by_field(samples.features), strict=True):
            parts.append(part := np.zeros_like(whole))
            if len(rows) and field.router.scorer.gaussians.centres.counts.any():
                own = Activations(features)
                logits = field.router.plain_logits(own, left_out and (left_out[0][rows], left_out[1][rows]))
                part[rows] = field._evidence(own, logits, is_kept)
                whole[..., NETWORK] += part[..., NETWORK]
            # The whole row's sources would take a missing field for an average one.
            whole[np.delete(np.arange(len(whole)), rows)[:, None], :, FIELD_SOURCES] = 0
        return np.concatenate([whole, *(part[..., FIELD_SOURCES] for part in parts)], 2)

    def _evidence(self, samples: Activations, routed: Floats, is_kept: bool) -> Floats:
        evidence = np.zeros((*routed.shape, SOURCES), np.float32)
        evidence[..., ROUTED] = routed = _softened(routed)
        evidence[..., LOG_COUNT] = np.log(self.counts / self.counts.max())
        if self.has_network and not is_kept:
            evidence[..., NETWORK] = self._network_correction(samples, routed)
        indexes = [index for index in self.indexes if len(index.memory)]
        if sum(len(index.memory) for index in indexes) > is_kept:
            votes = neighbours.votes(indexes, samples.features, is_kept=is_kept)
            cells = self._places[votes.components] + routed.shape[1] * np.c_[: len(routed)]
            for source, values in zip((NEIGHBOURS, COPIES, NEAR_COPIES), votes[1:], strict=True):
                totals = np.bincount(cells.ravel(), values.ravel(), routed.size)
                evidence[..., source] = totals.reshape(routed.shape)
            # A label with few samples is outvoted by numbers, so the expert casts its votes.
            proxies = softmax(routed) * self._scarcity
            evidence[..., NEIGHBOURS] *= 1 - proxies.sum(1, keepdims=True)
            evidence[..., NEIGHBOURS] += proxies
            # So that a correction holds however sure the expert is of its own answer.
            doubt = -np.minimum(routed, routed + evidence[..., NETWORK])
            evidence[..., COPIES : NEAR_COPIES + 1] *= np.maximum(doubt / DOUBT, 1)[..., None]
        return evidence

    def with_latest(self, evidence: Floats, features: Tensor, labels: Ids | None = None) -> Floats:
        """Each row is taken to be the stream's next or, with `labels`, to follow the row before."""
        assert self.latest
        latest, points = self.latest, self.plain_points(features)
        ends = np.full(len(points), len(latest.labels))
        if labels is not None:
            latest = latest.including(points, labels)
            ends = np.arange(len(latest.labels))[-len(labels) :]
        return np.concatenate([evidence, latest.evidence(points, ends, self.router.table.known)], 2)

    def including(self, router: Router, waiting: Memory, newest: Rows) -> "Ensemble":
        """With `waiting` samples, which `router` counts already. The `newest` have had no step."""
        latest = self.latest
        if latest and len(newest):
            latest = latest.including(self.plain_points(newest.encoded), newest.labels)
        return Ensemble(router, (*self.indexes, replace(self.indexes[0], memory=waiting)), latest)

    def plain_points(self, features: Tensor) -> Tensor:
        coding = self.indexes[0].coding
        return coding.points(coding.codes(features), None)

    @property
    def has_network(self) -> bool:
        """Whether the newest expert replays the memory, and so may speak for every label."""
        return bool(self.indexes) and self.indexes[0].coding.is_replayed

    @cached_property
    def counts(self) -> Floats:
        """The samples of each known label, if the selector counts them."""
        table, gaussians = self.router.table, self.router.scorer.gaussians
        counts = np.zeros((1, len(table.labels)), np.float32)
        if gaussians:
            counts[0, : len(gaussians.centres.counts)] = gaussians.centres.counts
        return np.maximum(table.by_label.reduce(np.add, counts)[0], 1)

    def _network_correction(self, samples: Activations, routed: Floats) -> Floats:
        """What turns `routed` into the network's logits, among the labels that it knows well."""
        table, say = self.router.table, self._say
        if np.count_nonzero(say) < 2:
            return np.zeros_like(routed)
        head = np.full((len(samples), len(table.labels)), -1e4, np.float32)
        head[:, table.newest.slots] = to_host(table.newest.logits(samples))
        logits = _softened(table.by_label.reduce(np.maximum, head))
        shift = np.log((np.exp(routed) @ say + 1e-30) / (np.exp(logits) @ say + 1e-30))
        return say * (logits + shift[:, None] - routed)

    @cached_property
    def _fields(self) -> list["Ensemble"]:
        """For each field, the ensemble that reads it alone."""
        decoders = self.router.scorer.gaussians
        return [
            Ensemble(Router(self.router.table, each), tuple(i.fields[place] for i in self.indexes))
            for place, each in enumerate(decoders.fields if decoders else ())
        ]

    @property
    def field_count(self) -> int:
        """0 for an input that is one field."""
        return len(decoders.fields) if (decoders := self.router.scorer.gaussians) else 0

    @property
    def source_groups(self) -> Floats:
        """`[sources, groups]`: 1 where a source is the whole row's, or that of one field."""
        own = np.arange(self.field_count).repeat(len(FIELD_SOURCES)) + 1
        return np.eye(self.field_count + 1)[np.append(np.zeros(SOURCES, int), own)]

    @cached_property
    def _say(self) -> Floats:
        kept = np.bincount(self._places[self.indexes[0].memory.components], None, len(self.counts))
        return ((kept - FIRST_SAY) / (FULL_SAY - FIRST_SAY)).clip(0, 1).astype(np.float32)

    @cached_property
    def _scarcity(self) -> Floats:
        components = np.concatenate([index.memory.components for index in self.indexes])
        kept = np.bincount(self._places[components], None, len(self.counts))
        return (1 - kept / (SCARCE * kept.max())).clip(0, 1).astype(np.float32)

    @cached_property
    def _places(self) -> Ids:
        """Each component's label, as a place among the known ones."""
        return self.router.table.known.searchsorted(self.router.table.labels)


def prior_weighting(has_network: bool, fields: int = 0, *, with_latest: bool = False) -> Weighting:
    """Each source's first weight, and how far trials may move it."""
    weights, deviations = [0.25, 0.0, 10.0, 10.0, 12.0, 0.0], [0.5, 0.25, 6.0, 3.0, 4.0, 0.05]
    if has_network:
        weights, deviations = [0.7, 0.55, 3.0, 10.0, 8.0, 0.0], [0.3, 0.25, 3.0, 3.0, 4.0, 0.15]
    if fields:
        own = [(weights[each], deviations[each]) for each in FIELD_SOURCES]
        pairs = [(X["r"], X["rd"]), (X["n"], X["nd"])] * (fields - has_network) + [(X["tr"], X["trd"]), (X["tn"], X["tnd"])] * has_network
        weights[ROUTED] = weights[NEIGHBOURS] = 0
        deviations[ROUTED], deviations[NEIGHBOURS] = X["jr"], X["jn"]
        if has_network: weights[NETWORK] = X["net"]
        weights += [weight for weight, _ in pairs]
        deviations += [deviation for _, deviation in pairs]
    if with_latest:
        weights = [each / 2 for each in weights] + [0.1] * recent.SOURCES
        deviations += [0.4] * recent.SOURCES
        weights[COPIES], deviations[LOG_COUNT] = 2 * weights[COPIES], 0.5
    return Weighting.prior(weights, deviations)


def _softened(logits: Floats) -> Floats:
    return DOUBT * np.arcsinh((logits - logits.max(1, keepdims=True)) / DOUBT)
