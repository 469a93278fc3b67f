"""From features to an answer: route, calibrate, weigh the memory's evidence, apply the prior."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ids, Later, to_host_later
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.inference.calibration import Calibration, softmax
from sedem_stream.learner.inference.fields import FieldAnswers, LeftOut, field_answers
from sedem_stream.learner.inference.router import Router, Routing
from sedem_stream.learner.inference.weighting import Weighting
from sedem_stream.learner.memory import neighbours, recent
from sedem_stream.learner.memory.neighbours import Index, Votes
from sedem_stream.learner.memory.recent import RecentRows
from sedem_stream.learner.memory.samples import Memory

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


class Answers(NamedTuple):
    labels: Ids
    """`[rows, top k]`, best first."""
    probabilities: Floats
    experts: Ids
    novelty: Floats


class Lookup(NamedTuple):
    """The part of some samples' evidence that does not depend on how they are routed."""

    head: Later[Floats] | None
    """The newest expert's logits, if its network has a say."""
    votes: Later[Votes] | None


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
        lookup = self.look_up(samples)
        latest = self.latest_evidence(samples.features) if log_prior is None else None
        routing = self.router.route(samples, self.router.score(samples))
        logits = calibration.logits(routing.logits)
        if self.indexes:
            evidence = self.evidence(samples, logits, calibration, lookup=lookup)
            if latest:
                logits = np.concatenate([evidence, latest()], 2) @ calibration.recent_weights
            else:
                logits = evidence @ calibration.weights
        return logits if log_prior is None else logits + log_prior, routing

    def look_up(self, samples: Activations, *, is_kept: bool = False) -> Lookup:
        head, votes = None, None
        if self.has_network and not is_kept and np.count_nonzero(self._say) > 1:
            head = to_host_later(self.router.table.newest.logits(samples))
        indexes = [index for index in self.indexes if len(index.memory)]
        if sum(len(index.memory) for index in indexes) > is_kept:
            votes = neighbours.votes(indexes, samples.features, is_kept=is_kept)
        return Lookup(head, votes)

    def evidence(
        self,
        samples: Activations,
        routed: Floats,
        calibration: Calibration,
        *,
        is_kept: bool = False,
        left_out: LeftOut | None = None,
        lookup: Lookup | None = None,
    ) -> Floats:
        """`[rows, known labels, sources]`, given the routed expert's calibrated logits.

        Samples that are kept get the evidence that they would if they were not, as far as can be.
        """
        whole = self._evidence(routed, lookup or self.look_up(samples, is_kept=is_kept))
        if not self.fields:
            return whole
        parts = np.zeros((len(self.fields), *whole.shape), np.float32)
        present = np.zeros((len(whole), 1))
        for place, (rows, own, logits) in enumerate(self.field_answers(samples, left_out)):
            if len(rows):
                alone, logits = self.fields[place], calibration.of_field(place).logits(logits)
                parts[place, rows] = alone._evidence(logits, alone.look_up(own, is_kept=is_kept))
                present[rows] += 1
        summed, lacking = parts.sum(0), present[:, 0] < len(parts)
        whole[..., NETWORK] = summed[..., NETWORK]
        # The whole row's sources would take a missing field for an average one.
        whole[lacking, :, ROUTED] = summed[lacking, :, ROUTED]
        whole[lacking, :, NEIGHBOURS] = (summed[..., NEIGHBOURS] / present.clip(1))[lacking]
        return np.concatenate([whole, *parts[..., FIELD_SOURCES]], 2)

    def field_answers(self, samples: Activations, left_out: LeftOut | None) -> list[FieldAnswers]:
        table, decoders = self.router.table, self.router.scorer.gaussians
        return list(field_answers(decoders, table, samples.features, left_out)) if decoders else []

    def _evidence(self, routed: Floats, lookup: Lookup) -> Floats:
        evidence = np.zeros((*routed.shape, SOURCES), np.float32)
        evidence[..., ROUTED] = routed = _softened(routed)
        evidence[..., LOG_COUNT] = np.log(self.counts / self.counts.max())
        if lookup.head:
            evidence[..., NETWORK] = self._network_correction(lookup.head(), routed)
        if lookup.votes:
            votes = lookup.votes()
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

    def latest_evidence(self, features: Tensor, labels: Ids | None = None) -> Later[Floats]:
        """Each row is taken to be the stream's next or, with `labels`, to follow the row before."""
        assert self.latest
        latest, points = self.latest, self.plain_points(features)
        ends = np.full(len(points), len(latest.labels))
        if labels is not None:
            latest = latest.including(points, labels)
            ends = np.arange(len(latest.labels))[-len(labels) :]
        return latest.evidence(points, ends, self.router.table.known)

    def including(self, router: Router, waiting: Memory, newest: Ids) -> "Ensemble":
        """With `waiting` samples. The last, whose labels are `newest`, have had no step."""
        index, latest = replace(self.indexes[0], memory=waiting), self.latest
        if latest and len(newest):
            points = index.coding.points(waiting.codes[-len(newest) :], None)
            latest = latest.including(points, newest)
        return Ensemble(router, (*self.indexes, index), latest)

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

    def _network_correction(self, head: Floats, routed: Floats) -> Floats:
        """What turns `routed` into the network's logits, among the labels that it knows well."""
        table, say = self.router.table, self._say
        by_component = np.full((len(head), len(table.labels)), -1e4, np.float32)
        by_component[:, table.newest.slots] = head
        logits = _softened(table.by_label.reduce(np.maximum, by_component))
        shift = np.log((np.exp(routed) @ say + 1e-30) / (np.exp(logits) @ say + 1e-30))
        return say * (logits + shift[:, None] - routed)

    @cached_property
    def fields(self) -> list["Ensemble"]:
        """If samples have several fields, for each the ensemble that reads it alone."""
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
        kept = self._kept(self.indexes[0])
        return ((kept - FIRST_SAY) / (FULL_SAY - FIRST_SAY)).clip(0, 1).astype(np.float32)

    @cached_property
    def _scarcity(self) -> Floats:
        kept = np.sum([self._kept(index) for index in self.indexes], 0)
        return (1 - kept / (SCARCE * kept.max())).clip(0, 1).astype(np.float32)

    def _kept(self, index: Index) -> Ids:
        """Its samples of each known label."""
        return np.bincount(self._places[: len(index.counts)], index.counts, len(self.counts))

    @cached_property
    def _places(self) -> Ids:
        """Each component's label, as a place among the known ones."""
        return self.router.table.known.searchsorted(self.router.table.labels)


def prior_weighting(has_network: bool, fields: int = 0, *, with_latest: bool = False) -> Weighting:
    """Each source's first weight, and how far trials may move it."""
    plain = [0.25, 0.0, 10.0, 10.0, 12.0, 0.0], [0.5, 0.25, 6.0, 3.0, 4.0, 0.05]
    replayed = [0.7, 0.55, 3.0, 10.0, 8.0, 0.0], [0.3, 0.25, 3.0, 3.0, 4.0, 0.15]
    weights, deviations = map(list, last := replayed if has_network else plain)
    if fields:
        # Each field starts as it would alone, and the whole row earns what it adds to their sum.
        weights[ROUTED], deviations[ROUTED] = 0.0, 0.3
        weights[NEIGHBOURS], deviations[NEIGHBOURS] = 0.0, 2.0
        for own_weights, own_deviations in [plain] * (fields - 1) + [last]:
            weights += [own_weights[source] for source in FIELD_SOURCES]
            deviations += [own_deviations[source] for source in FIELD_SOURCES]
    if with_latest:
        weights = [each / 2 for each in weights] + [0.1] * recent.SOURCES
        deviations += [0.4] * recent.SOURCES
        weights[COPIES], deviations[LOG_COUNT] = 2 * weights[COPIES], 0.5
    return Weighting.prior(weights, deviations)


def _softened(logits: Floats) -> Floats:
    return DOUBT * np.arcsinh((logits - logits.max(1, keepdims=True)) / DOUBT)
