"""What the stream's latest rows say of its next one, for the prior `recent`."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sedem_stream.learner.device import Floats, Ids, Mask, take, to_device, to_host
from sedem_stream.learner.groups import Groups

WINDOW = 1024
# Half-lives: in rows for how often a label came, and for the vote of the rows that are nearest;
# and in a label's own rows for its mean.
FREQUENCY, VOTE, MEAN = (0.5, 4, 64), (4, 32, np.inf), (2, 12)
SOURCES = len(FREQUENCY) + len(VOTE) + 2 * len(MEAN)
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
    """Oldest first."""

    points: Tensor
    labels: Ids

    def including(self, points: Tensor, labels: Ids) -> "RecentRows":
        return RecentRows(
            torch.cat([self.points[-WINDOW:], points]), np.append(self.labels[-WINDOW:], labels)
        )

    def relabelled(self, label: int, into: int | None) -> "RecentRows":
        if into is not None:
            return RecentRows(self.points, np.where(self.labels == label, into, self.labels))
        kept = np.flatnonzero(self.labels != label)
        return RecentRows(take(self.points, kept), self.labels[kept])

    def evidence(self, queries: Tensor, ends: Ids, known: Ids) -> Floats:
        """`[queries, known labels, SOURCES]`, each query's from the rows before its end alone."""
        evidence = np.zeros((len(queries), len(known), SOURCES), np.float32)
        if not len(self.labels):
            return evidence
        groups = Groups.by(self.labels)
        ages = (ends[:, None] - 1 - np.arange(len(self.labels))).astype(np.float32)
        is_past, ages = ages >= 0, np.maximum(ages, 0)
        offsets = self.points - queries.mean(0)
        queries = queries - queries.mean(0)

        distances = np.where(is_past, to_host(torch.cdist(queries, offsets)), np.float32(1e30))
        rank = min(NEIGHBOURS, max(int(ends.min()), 1)) - 1
        reach = np.partition(distances, rank)[:, rank, None] + TINY
        kernel = np.exp(-SHARPNESS * np.minimum(distances, 20 * reach) / reach) * is_past
        weights = [_faded(ages, half) * is_past for half in FREQUENCY]
        weights += [_faded(ages, half) * kernel for half in VOTE]
        totals = np.stack([groups.reduce(np.add, each) for each in weights], 2)
        shares = np.log1p(totals / (totals.sum(1, keepdims=True) + 1e-30) / FLOOR)

        closeness = self._closeness_to_means(offsets, queries, is_past, groups, int(ends.min()))
        is_known = np.isin(groups.keys, known)
        sources = np.concatenate([shares, closeness], 2)[:, is_known]
        evidence[:, known.searchsorted(groups.keys[is_known])] = sources
        return evidence

    def _closeness_to_means(
        self, points: Tensor, queries: Tensor, is_past: Mask, groups: Groups, shared: int
    ) -> Floats:
        """`[queries, labels in the window, sources]`; zero for the furthest label."""
        residuals, counts = [], groups.reduce(np.add, is_past.astype(np.float32))
        for (_, rows), count in zip(groups, counts.T, strict=True):
            later = count[:, None] - 1 - np.arange(len(rows), dtype=np.float32)
            fades = np.stack([_faded(np.maximum(later, 0), half) * (later >= 0) for half in MEAN])
            fades /= fades.sum(2, keepdims=True) + TINY
            residuals.append(to_device(fades, points.device) @ take(points, rows) - queries)
        plain = torch.stack(residuals)
        whitened = plain @ _whitening(points[:shared], self.labels[:shared])
        squares = to_host(
            torch.cat([whitened.square().sum(3) + 1, plain.square().sum(3) + RIDGE], 1)
        )
        logs = np.log(squares).transpose(2, 0, 1)
        return (logs.max(1, keepdims=True) - logs) * (counts > 0)[..., None]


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
    factor = torch.linalg.cholesky(scatter + identity * (RIDGE * scatter.diagonal().mean() + 1e-6))
    return torch.linalg.solve_triangular(factor, identity, upper=False).T
