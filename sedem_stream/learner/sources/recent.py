"""What the stream's latest rows say of its next one, for the prior `recent`."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import Floats, Ids, take, to_device, to_host, to_host_later
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner.groups import Groups
from sedem_stream.learner.inference.combiner import Combiner
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.sources import Weight
from sedem_stream.learner.sources.points import ColumnPoints

WINDOW = 1024
# Half-lives: in rows for how often a label came, and for the vote of the rows that are nearest;
# and in a label's own rows for its mean.
FREQUENCY, VOTE, MEAN = (0.5, 4, 64), (4, 32, np.inf), (2, 12)
WEIGHTS = [Weight(0.1, 0.4, -2.0)] * (len(FREQUENCY) + len(VOTE) + 2 * len(MEAN))
# The ordinary answer's odds are capped here, so that the latest rows can overrule it.
LONGEST_ODDS_NATS = 8.0
# A row's categories share this many values.
CATEGORY_WIDTH = 32
# In a mixed row, a text, a photo or an embedding spreads as far as this many columns.
FIELD_SPREAD = 8
# The kernel falls by this many nats from the query to the last of so many neighbours.
SHARPNESS, NEIGHBOURS = 3.0, 10
# Added to a share before its log is taken, so that no source rules a label out.
FLOOR = 0.02
RIDGE = 0.01
# Points with more values than this are not whitened, which would cost more than all the rest.
WIDEST_WHITENED = 256
TINY = 1e-9


@dataclass(frozen=True)
class RecentRows:
    """The stream's latest rows, oldest first, and the weights of all scores under `recent`."""

    encoder: Encoder
    points: Tensor
    labels: Ids
    combiner: Combiner
    arriving: Ids | None = None
    """If the queries are the stream's next rows, their labels. Each then sees those before it."""

    @classmethod
    def of(cls, encoder: Encoder, rows: Queries, labels: Ids, combiner: Combiner) -> "RecentRows":
        return cls(encoder, _points(encoder, rows), labels, combiner)

    def extended(self, rows: Queries, labels: Ids) -> "RecentRows":
        """Add later rows, for which the oldest make way."""
        points = torch.cat([self.points, _points(self.encoder, rows)])[-WINDOW:]
        return replace(self, points=points, labels=np.append(self.labels, labels)[-WINDOW:])

    def followed_by(self, labels: Ids) -> "RecentRows":
        return replace(self, arriving=labels)

    def scores(self, queries: Queries, known: Ids) -> Floats:
        """Score `[queries, known labels, scores]`."""
        scores = np.zeros((len(queries), len(known), len(WEIGHTS)), np.float32)
        if not len(self.labels):
            return scores
        own = _points(self.encoder, queries)
        points, labels, shared = self.points, self.labels, len(self.labels)
        ends = np.full(len(queries), shared)
        if self.arriving is not None:
            points, labels = torch.cat([points, own]), np.append(labels, self.arriving)
            ends += np.arange(len(queries))
        groups = Groups.by(labels)
        ages = (ends[:, None] - 1 - np.arange(len(labels))).astype(np.float32)
        counts = groups.reduce(np.add, (ages >= 0).astype(np.float32))
        points, own = points - own.mean(0), own - own.mean(0)

        distances = to_host_later(torch.cdist(own, points))
        plain = _means(points, groups, counts) - own[:, None]
        whitened = plain @ _whitening(points[:shared], self.labels)
        squares = torch.cat([whitened.square().sum(3) + 1, plain.square().sum(3) + RIDGE])
        logs = np.log(to_host(squares)).transpose(1, 2, 0)
        closeness = (logs.max(1, keepdims=True) - logs) * (counts > 0)[..., None]
        by_label = np.concatenate([_shares(distances(), ages, groups, shared), closeness], 2)
        is_known = np.isin(groups.keys, known)
        scores[:, known.searchsorted(groups.keys[is_known])] = by_label[:, is_known]
        return scores


def _points(encoder: Encoder, rows: Queries) -> Tensor:
    """Put a row's fields side by side."""
    parts = [
        rows.features[:, span] * (FIELD_SPREAD / (span.stop - span.start)) ** 0.5
        for span in encoder.embedded_spans
    ]
    if encoder.table:
        scaler = encoder.scalers[encoder.table]
        category_width = CATEGORY_WIDTH if np.isnan(scaler.centres.numpy()).any() else 0
        parts.append(ColumnPoints(scaler, np.ones(len(scaler.columns)), category_width)(rows))
    return torch.cat(parts, 1)


def _shares(distances: Floats, ages: Floats, groups: Groups, shared: int) -> Floats:
    """`[queries, labels, sources]`: the log of each label's share of the rows, and of the votes."""
    is_past, ages = ages >= 0, np.maximum(ages, 0)
    distances = np.where(is_past, distances, np.float32(1e30))
    rank = min(NEIGHBOURS, max(shared, 1)) - 1
    reach = np.partition(distances, rank)[:, rank, None] + TINY
    kernel = np.exp(-SHARPNESS * np.minimum(distances, 20 * reach) / reach) * is_past
    weights = [_faded(ages, half) * is_past for half in FREQUENCY]
    weights += [_faded(ages, half) * kernel for half in VOTE]
    totals = np.stack([groups.reduce(np.add, each) for each in weights], 2)
    return np.log1p(totals / (totals.sum(1, keepdims=True) + 1e-30) / FLOOR)


def _means(points: Tensor, groups: Groups, counts: Floats) -> Tensor:
    """`[half-lives, queries, labels, width]`, of the first `counts[query, label]` of its rows."""
    places, device = groups.places, points.device
    later = counts[:, places] - 1 - (np.arange(len(places)) - groups.starts[places]).astype("f")
    fades = np.concatenate([_faded(np.maximum(later, 0), half) * (later >= 0) for half in MEAN])
    totals = np.add.reduceat(fades, groups.starts, 1)[..., None] + TINY
    # Each label's rows are a bag, so that one operation serves all labels.
    sums = F.embedding_bag(
        to_device(groups.members, device).repeat(len(fades)),
        points,
        to_device((np.c_[: len(fades)] * len(places) + groups.starts).ravel(), device),
        mode="sum",
        per_sample_weights=to_device(fades.ravel(), device),
    )
    means = sums.view(*totals.shape[:2], -1) / to_device(totals, device)
    return means.unflatten(0, (len(MEAN), -1))


def _faded(ages: Floats, half_life: float) -> Floats:
    # Smaller values would be subnormal, and slow.
    return np.exp2(-np.minimum(ages / np.float32(half_life), 60))


def _whitening(points: Tensor, labels: Ids) -> Tensor:
    """For the changes from one of a label's rows to its next."""
    identity = torch.eye(points.shape[1], device=points.device)
    order = labels.argsort(stable=True)
    pairs = np.flatnonzero(np.diff(labels[order]) == 0)
    if not len(pairs) or len(identity) > WIDEST_WHITENED:
        return identity
    changes = take(points, order[pairs + 1]) - take(points, order[pairs])
    scatter = changes.T @ changes / len(changes)
    scatter += identity * (RIDGE * scatter.diagonal().mean() + 1e-6)
    factor = torch.linalg.cholesky_ex(scatter).L
    return torch.linalg.solve_triangular(factor, identity, upper=False).T
