"""What the latest rows say of the next, as in `memory/recent.py`."""

from typing import NamedTuple

import numpy as np

from sedem_stream.device import Floats, Ids
from sedem_stream.learner.fused.arrays import NO_IDS, NO_ROWS, shaped
from sedem_stream.learner.fused.compiler import entry_point, kernel
from sedem_stream.learner.fused.linalg import (
    dot,
    gram,
    squared_distance,
    subtract,
    zero_matrix,
    zeros,
)
from sedem_stream.learner.fused.search import smallest
from sedem_stream.learner.fused.whitening import NO_FACTOR, Factor, cholesky, packed, whiten
from sedem_stream.learner.memory.recent import (
    FLOOR,
    FREQUENCY,
    MEAN,
    NEIGHBOURS,
    RIDGE,
    SHARPNESS,
    SOURCES,
    TINY,
    VOTE,
    WIDEST_WHITENED,
    RecentRows,
)

# The share of its weight that a row keeps at each later one, for each source.
SHARE_DECAYS = 0.5 ** (1 / np.array(FREQUENCY + VOTE, float))
MEAN_DECAYS = 0.5 ** (1 / np.array(MEAN, float))
FREQUENCIES, SHARES, MEANS = len(FREQUENCY), len(SHARE_DECAYS), len(MEAN)
# What has faded further would be a subnormal float, and slow.
FAINTEST = 2.0**-60


class Latest(NamedTuple):
    points: Floats
    groups: Ids
    """Each row's label, as a place among those in the window."""
    places: Ids
    """The place of each of those among the known labels; past their end for one that is not."""
    means: Floats
    """`[labels in the window * MEANS, width]`."""
    factor: Factor


NO_LATEST = Latest(NO_ROWS, NO_IDS, NO_IDS, NO_ROWS, NO_FACTOR)


def latest_of(rows: RecentRows, known: Ids, width: int) -> Latest:
    labels = np.flatnonzero(np.bincount(rows.labels))
    points, groups = shaped(rows.points, len(rows.labels), width), labels.searchsorted(rows.labels)
    places = known.searchsorted(labels)
    places[known.take(places, mode="clip") != labels] = len(known)
    return Latest(points, groups, places, *_summarise(points, groups, len(labels)))


@entry_point
def _summarise(points: Floats, groups: Ids, labels: int) -> tuple[Floats, Factor]:
    """Each label's fading means, and the factor of the changes from one of its rows to the next."""
    count, width = points.shape
    means, totals = zero_matrix(labels * MEANS, width), np.zeros(labels * MEANS)
    changes, pairs = zero_matrix(width if width <= WIDEST_WHITENED else 0, count), 0
    previous = np.zeros(labels, np.int64)
    for row in range(count):
        group, point = groups[row], points[row]
        if totals[group * MEANS]:
            for at in range(len(changes)):
                changes[at, pairs] = point[at] - points[previous[group], at]
            pairs += 1
        previous[group] = row
        for source in range(MEANS):
            place = group * MEANS + source
            totals[place] = totals[place] * MEAN_DECAYS[source] + 1
            mean, share = means[place], np.float32(1 / totals[place])
            for at in range(width):
                step = share * (point[at] - mean[at])
                mean[at] += step if abs(step) > FAINTEST else 0
    if not (pairs and len(changes)):
        return means, packed(zero_matrix(0, 0))
    scatter, trace = gram(changes), 0.0
    for at in range(width):
        for other in range(width):
            scatter[at, other] /= np.float32(pairs)
        trace += scatter[at, at]
    for at in range(width):
        scatter[at, at] += RIDGE * trace / width + 1e-6
    return means, packed(cholesky(scatter))


@kernel
def evidence(latest: Latest, query: Floats) -> Floats:
    """`[labels in the window, SOURCES]`."""
    count, labels = len(latest.groups), len(latest.places)
    distances, sources = zeros(count), zero_matrix(labels, SOURCES)
    for row in range(count):
        distances[row] = np.sqrt(squared_distance(latest.points[row], query))
    reach = distances[smallest(distances, NEIGHBOURS)[-1]] + TINY

    fades = np.zeros(SHARES)
    for source in range(SHARES):
        fades[source] = 1
    for row in range(count - 1, -1, -1):
        closeness = np.exp(np.float32(-SHARPNESS * min(distances[row] / reach, 20)))
        for source in range(SHARES):
            weight = fades[source] * (1 if source < FREQUENCIES else closeness)
            sources[latest.groups[row], source] += max(weight, 1e-37)
            fades[source] = max(fades[source] * SHARE_DECAYS[source], FAINTEST)

    residuals = zero_matrix(len(latest.means), len(query))
    for at in range(len(residuals)):
        subtract(latest.means[at], query, residuals[at])
    whitened = whiten(residuals, latest.factor)
    for at in range(len(residuals)):
        label, source = at // MEANS, SHARES + at % MEANS
        sources[label, source] = np.log(dot(whitened[at], whitened[at]) + 1)
        sources[label, source + MEANS] = np.log(dot(residuals[at], residuals[at]) + RIDGE)

    for source in range(SOURCES):
        total, most = 1e-30, -np.inf
        for label in range(labels):
            total, most = total + sources[label, source], max(most, sources[label, source])
        for label in range(labels):
            own = sources[label, source]
            sources[label, source] = (
                np.log1p(own / total / FLOOR) if source < SHARES else most - own
            )
    return sources
