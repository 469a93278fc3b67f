"""The labels that are scored for one sample. Up to a few hundred, that is all of them.

Of more, it is those with the nearest means, those of the sample's neighbours, and an even draw of
the rest. The rest cannot win, but together they take a share of the probability, so each that is
drawn stands for those that are not.
"""

from typing import NamedTuple

import numpy as np

from sedem_stream.caching import cached_by_identity
from sedem_stream.device import Floats, Ids
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.fused.arrays import (
    require,
    shaped,
)
from sedem_stream.learner.fused.compiler import kernel
from sedem_stream.learner.fused.linalg import zeros
from sedem_stream.learner.fused.search import QuantizedPoints, quantize, rough_distances, smallest
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.selectors.decoders import Decoders

ALL_SCORED, CLOSEST, DRAWN = 256, 96, 96


class Labels(NamedTuple):
    """A label is a place among the known ones."""

    places: Ids
    """Each component's label, or NONE."""
    members: Ids
    """Components, label after label."""
    starts: Ids
    sizes: Ids


class Shortlist(NamedTuple):
    labels: Ids
    stands_for: Floats
    entries: Ids
    """For every label, its place in this list, or NONE."""
    components: Ids
    component_entries: Ids


@cached_by_identity
def labels_of(table: ComponentTable) -> Labels:
    require(table.labels.ndim == 1 and table.labels.min() >= NONE)
    places = np.where(table.labels == NONE, NONE, table.known.searchsorted(table.labels))
    groups = table.by_label
    return Labels(places, *map(np.ascontiguousarray, (groups.members, groups.starts, groups.sizes)))


@cached_by_identity
def means_of(decoders: Decoders) -> QuantizedPoints:
    count, _, width = decoders.centres.points.shape
    points = shaped(decoders.centres.points, count, 2, width).reshape(count, 2 * width)
    return quantize(points[: count if count > ALL_SCORED else 0], width)


@kernel
def shortlist(
    labels: Labels, means: QuantizedPoints, whitened: Floats, neighbours: Ids
) -> Shortlist:
    known = len(labels.starts)
    weights = zeros(known)
    if known > ALL_SCORED:
        distances = rough_distances(means, whitened)[0]
        for component in range(len(distances)):
            if labels.places[component] == NONE:
                distances[component] = np.inf
        for components in smallest(distances, CLOSEST), neighbours:
            for component in components:
                weights[labels.places[component]] = 1
    rest = 0
    for label in range(known):
        rest += not weights[label]
    drawn = min(DRAWN, rest) if known > ALL_SCORED else rest

    chosen, stands_for = np.empty(known - rest + drawn, np.int64), zeros(known - rest + drawn)
    entries, count, size, credit = np.empty(known, np.int64), 0, 0, 0
    for label in range(known):
        weight, entries[label] = weights[label], NONE
        credit += 0 if weight else drawn
        if not weight and credit >= rest:
            weight, credit = np.float32(rest / drawn), credit - rest
        if weight:
            chosen[count], stands_for[count], entries[label] = label, weight, count
            count, size = count + 1, size + labels.sizes[label]

    components, owners, end = np.empty(size, np.int64), np.empty(size, np.int64), 0
    for entry in range(count):
        start = labels.starts[chosen[entry]]
        for member in range(start, start + labels.sizes[chosen[entry]]):
            components[end], owners[end], end = labels.members[member], entry, end + 1
    return Shortlist(chosen, stands_for, entries, components, owners)
