"""What the stream's latest rows say of its next one, for the prior `recent`.

Each label gets three kinds of score, each at several half-lives:

- its frequency among the latest rows;
- its share of the vote of those that are nearest to the query;
- how close the query is to its moving mean, in plain and in whitened coordinates.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import Floats, Ints, take, to_device, to_host, to_host_later
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner.groups import Groups
from sedem_stream.learner.inference.combiner import Combiner
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.sources import WeightPrior
from sedem_stream.learner.sources.points import ColumnPoints

# This many of the latest rows are read.
WINDOW = 1024
# The half-lives span the window, so that the combiner can choose a stream's own time scale.
# A frequency's and a vote's are in rows of the stream, and a mean's in rows of its own label.
FREQUENCY_HALF_LIVES = (0.5, 4, 64)
VOTE_HALF_LIVES = (4, 32, np.inf)
MEAN_HALF_LIVES = (2, 12)
SCORE_COUNT = len(FREQUENCY_HALF_LIVES) + len(VOTE_HALF_LIVES) + 2 * len(MEAN_HALF_LIVES)
WEIGHTS = [WeightPrior(0.1, 0.4, -2.0)] * SCORE_COUNT
# The ordinary answer's odds are capped here, so that the latest rows can overrule it.
LONGEST_ODDS_NATS = 8.0
# A row's categories are hashed into this many values.
CATEGORY_WIDTH = 32
# In a mixed row, a text, a photo or an embedding has the variance of this many columns.
FIELD_COLUMNS = 8
# A vote's weight falls by this many nats from the query to the last of this many neighbours.
VOTE_DECAY_NATS = 3.0
NEIGHBOURS = 10
# This is added to a share before its log is taken, so that no score rules a label out.
SHARE_FLOOR = 0.02
RIDGE = 0.01
# Points with more values than this are not whitened, which would cost more than all the rest.
WIDEST_WHITENED = 256
# Weights are cut off at these, since smaller ones would be subnormal floats, which are slow.
MOST_HALF_LIVES = 60
MOST_BANDWIDTHS = 20
TINY = 1e-9


@dataclass(frozen=True)
class RecentRows:
    """The stream's latest rows, oldest first, and the combiner of all scores under `recent`."""

    encoder: Encoder
    points: Tensor
    labels: Ints
    combiner: Combiner
    arriving: Ints | None = None
    """The queries' own labels, if they are the stream's next rows. Each sees those before it."""

    @classmethod
    def of(cls, encoder: Encoder, rows: Queries, labels: Ints, combiner: Combiner) -> "RecentRows":
        return cls(encoder, _points(encoder, rows), labels, combiner)

    def extended(self, rows: Queries, labels: Ints) -> "RecentRows":
        """Add later rows, and drop the oldest to stay within the window."""
        points = torch.cat([self.points, _points(self.encoder, rows)])
        labels = np.append(self.labels, labels)
        return replace(self, points=points[-WINDOW:], labels=labels[-WINDOW:])

    def followed_by(self, labels: Ints) -> "RecentRows":
        """Prepare to score a whole step, each row as if it had been predicted on arrival."""
        return replace(self, arriving=labels)

    def scores(self, queries: Queries, known: Ints) -> Floats:
        """Score `[queries, known labels, scores]`."""
        scores = np.zeros((len(queries), len(known), SCORE_COUNT), np.float32)
        window_size = len(self.labels)
        if not window_size:
            return scores
        query_points = _points(self.encoder, queries)
        points = self.points
        labels = self.labels
        positions = np.full(len(queries), window_size)
        if self.arriving is not None:
            points = torch.cat([points, query_points])
            labels = np.append(labels, self.arriving)
            positions += np.arange(len(queries))

        # A row's age is counted from the query. It is negative if the query cannot see the row.
        ages = (positions[:, None] - 1 - np.arange(len(labels))).astype(np.float32)
        by_label = Groups.by(labels)
        visible_counts = by_label.reduce(np.add, (ages >= 0).astype(np.float32))
        centre = query_points.mean(0)
        points = points - centre
        query_points = query_points - centre

        fetch_distances = to_host_later(torch.cdist(query_points, points))
        offsets = _moving_means(points, by_label, visible_counts) - query_points[:, None]
        closeness = _closeness(offsets, _whitening(points[:window_size], self.labels))
        closeness *= (visible_counts > 0)[..., None]
        shares = _log_shares(fetch_distances(), ages, by_label, window_size)

        is_known = np.isin(by_label.keys, known)
        indices = known.searchsorted(by_label.keys[is_known])
        scores[:, indices] = np.concatenate([shares, closeness], 2)[:, is_known]
        return scores


def _points(encoder: Encoder, rows: Queries) -> Tensor:
    """Put a row's fields side by side."""
    parts = []
    for span in encoder.embedded_spans:
        width = span.stop - span.start
        parts.append(rows.features[:, span] * (FIELD_COLUMNS / width) ** 0.5)
    if encoder.table:
        scaler = encoder.scalers[encoder.table]
        has_categories = np.isnan(scaler.centres.numpy()).any()
        category_width = CATEGORY_WIDTH if has_categories else 0
        space = ColumnPoints(scaler, np.ones(len(scaler.columns)), category_width)
        parts.append(space(rows))
    return torch.cat(parts, 1)


def _log_shares(distances: Floats, ages: Floats, by_label: Groups, window_size: int) -> Floats:
    """Return `[queries, labels, scores]`: the log of each label's share of rows, and of votes."""
    is_visible = ages >= 0
    ages = np.maximum(ages, 0)
    distances = np.where(is_visible, distances, np.float32(1e30))
    rank = min(NEIGHBOURS, window_size) - 1
    bandwidths = np.partition(distances, rank)[:, rank, None] + TINY
    distances = np.minimum(distances, MOST_BANDWIDTHS * bandwidths)
    votes = np.exp(-VOTE_DECAY_NATS * distances / bandwidths) * is_visible

    weightings = [_decay(ages, half_life) * is_visible for half_life in FREQUENCY_HALF_LIVES]
    weightings += [_decay(ages, half_life) * votes for half_life in VOTE_HALF_LIVES]
    totals = np.stack([by_label.reduce(np.add, weights) for weights in weightings], 2)
    shares = totals / (totals.sum(1, keepdims=True) + 1e-30)
    return np.log1p(shares / SHARE_FLOOR)


def _moving_means(points: Tensor, by_label: Groups, visible_counts: Floats) -> Tensor:
    """Return `[half-lives, queries, labels, width]`: the means of the rows that a query can see."""
    device = points.device
    groups = by_label.group_indices
    ranks_in_label = (np.arange(len(groups)) - by_label.starts[groups]).astype(np.float32)
    ages = visible_counts[:, groups] - 1 - ranks_in_label
    weights = np.concatenate(
        [_decay(np.maximum(ages, 0), half_life) * (ages >= 0) for half_life in MEAN_HALF_LIVES]
    )
    totals = np.add.reduceat(weights, by_label.starts, 1)[..., None] + TINY

    # Each label's rows are one bag for each row of weights, so one operation makes every sum.
    bag_starts = np.arange(len(weights))[:, None] * len(groups) + by_label.starts
    sums = F.embedding_bag(
        to_device(by_label.members, device).repeat(len(weights)),
        points,
        to_device(bag_starts.ravel(), device),
        mode="sum",
        per_sample_weights=to_device(weights.ravel(), device),
    )
    means = sums.view(*totals.shape[:2], -1) / to_device(totals, device)
    return means.unflatten(0, (len(MEAN_HALF_LIVES), -1))


def _closeness(offsets: Tensor, whitening: Tensor) -> Floats:
    """Return `[queries, labels, scores]`: how much nearer each mean is than the farthest."""
    whitened_squares = (offsets @ whitening).square().sum(3) + 1
    plain_squares = offsets.square().sum(3) + RIDGE
    log_squares = np.log(to_host(torch.cat([whitened_squares, plain_squares]))).transpose(1, 2, 0)
    return log_squares.max(1, keepdims=True) - log_squares


def _decay(ages: Floats, half_life: float) -> Floats:
    return np.exp2(-np.minimum(ages / np.float32(half_life), MOST_HALF_LIVES))


def _whitening(points: Tensor, labels: Ints) -> Tensor:
    """Find the matrix that whitens the changes from each row to the next row of its label."""
    identity = torch.eye(points.shape[1], device=points.device)
    order = labels.argsort(stable=True)
    pairs = np.flatnonzero(np.diff(labels[order]) == 0)
    if not len(pairs) or len(identity) > WIDEST_WHITENED:
        return identity
    changes = take(points, order[pairs + 1]) - take(points, order[pairs])
    covariance = changes.T @ changes / len(changes)
    covariance += identity * (RIDGE * covariance.diagonal().mean() + 1e-6)
    factor = torch.linalg.cholesky_ex(covariance).L
    return torch.linalg.solve_triangular(factor, identity, upper=False).T
