"""The ELBOs of `selectors/decoders.py`, the heads of `experts`, and `inference/router.py`."""

from typing import NamedTuple, cast

import numpy as np
import torch

from sedem_stream.caching import cached_by_identity
from sedem_stream.device import CPU, Floats, Ids
from sedem_stream.features.stems.cells import BUCKETS
from sedem_stream.learner.experts.column_network import CODE_WIDTH, ColumnNetwork, ramps
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.networks import Mlp
from sedem_stream.learner.fused.arrays import (
    addresses,
    matrix_at,
    require,
    shaped,
)
from sedem_stream.learner.fused.compiler import kernel
from sedem_stream.learner.fused.linalg import dot, product, subtract, zeros
from sedem_stream.learner.fused.search import FINE_LEVELS
from sedem_stream.learner.fused.whitening import NO_FACTOR, Factor, packed
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.inference.router import (
    DECISIVE,
    FURTHEST,
    NEAREST,
    TIE_BREAK,
    WIDEST_MARGIN,
    blend_weights,
)
from sedem_stream.learner.selectors.decoders import Decoders

# An expert has a mask and a head; a network, two layers and its categories' vectors.
HEAD_TENSORS, EXTRACTOR_TENSORS = 3, 5


class Gaussians(NamedTuple):
    factor: Factor
    points: Floats
    """`[components, 2 * width]`: the mean, then the recent mean."""
    offsets: Floats
    """`[components, 2]`."""
    counts: Ids
    penalties: Floats
    loadings: Ids
    """The address of each component's, in FINE_LEVELS to the unit."""


class Experts(NamedTuple):
    tensors: Ids
    """Addresses: for each expert its head's, then its parents' extractors', then its own."""
    starts: Ids
    slots: Ids
    """`[experts, components]`: each component's output, or NONE."""
    serving: Ids
    """The place among all experts of each that owns a component."""
    owners: Ids
    """Each component's, as a place among the serving ones."""
    blends: Floats
    ramps: Floats
    columns: int
    """0 unless the networks read a table's cells."""
    inputs: int
    """Otherwise, the width of the features that they read."""


@cached_by_identity
def gaussians_of(decoders: Decoders) -> Gaussians:
    centres, factor = decoders.centres, decoders.factor
    count, _, width = centres.points.shape
    penalties, loadings = np.where(centres.counts > 0, 0, np.inf), np.zeros((count, 3), np.int64)
    require(factor is None or factor.shape == (width, width))
    for block in decoders.blocks.values():
        ranks = block.ranks.tolist()
        require(min(ranks) >= 0)
        start = shaped(_rounded(block.loadings), sum(ranks), width, dtype=np.int16).ctypes.data
        penalties[block.components] = block.penalties
        loadings[block.components, 0] = start + 2 * width * (np.cumsum(ranks) - ranks)
        loadings[block.components, 1] = ranks
    loadings[:, 2] = width
    return Gaussians(
        NO_FACTOR if factor is None else _packed(factor),
        shaped(centres.points, count, 2, width).reshape(count, 2 * width),
        shaped(centres.offsets, count, 2),
        shaped(centres.counts, count, dtype=np.int64),
        shaped(penalties, count),
        loadings,
    )


@cached_by_identity
def _packed(factor: torch.Tensor) -> Factor:
    return packed(shaped(factor, *factor.shape))


@cached_by_identity
def _rounded(loadings: torch.Tensor) -> torch.Tensor:
    """Two bytes a value are half as much to read. No loading is longer than 1."""
    return (loadings * FINE_LEVELS).round_().clamp_(-FINE_LEVELS, FINE_LEVELS).short().contiguous()


@cached_by_identity
def experts_of(table: ComponentTable) -> Experts:
    network = cast(Mlp | ColumnNetwork, table.newest.network)
    columns = network.columns if isinstance(network, ColumnNetwork) else 0
    width, inputs = network.width, network.inputs if isinstance(network, Mlp) else 0
    extractor = {
        "first.weight": (width, inputs + columns * CODE_WIDTH),
        "first.bias": (width,),
        "second.weight": (width, width),
        "second.bias": (width,),
    }
    # Only a table's network has categories, and no other reads what stands in for them.
    last = ("categories", (BUCKETS, CODE_WIDTH)) if columns else ("first.bias", (width,))

    tensors, starts = list[tuple[torch.Tensor, tuple[int, ...]]](), []
    slots = np.full((len(table.experts), len(table.labels)), NONE)
    for outputs, expert in zip(slots, table.experts, strict=True):
        networks, count = (*expert.parents.values(), expert.weights), len(expert.slots)
        outputs[expert.slots] = np.arange(count)
        starts.append(len(tensors))
        tensors += [
            (expert.weights["knowledge_mask"], (len(networks),)),
            (expert.weights["head.weight"], (count, width)),
            (expert.weights["head.bias"], (count,)),
            *(
                (each[name], shape)
                for each in networks
                for name, shape in (*extractor.items(), last)
            ),
        ]
    places, serving = {each.id: at for at, each in enumerate(table.experts)}, table.by_owner.keys
    require(len(serving) and table.owners.min() >= NONE)
    return Experts(
        addresses(tensors),
        np.array(starts),
        slots,
        np.array([places[expert] for expert in serving.tolist()]),
        shaped(serving.searchsorted(table.owners), len(table.labels), dtype=np.int64),
        shaped(blend_weights(table), 4, len(serving)),
        torch.stack(ramps(CPU)).numpy(),
        columns,
        inputs,
    )


@kernel
def score(gaussians: Gaussians, whitened: Floats, components: Ids) -> tuple[Floats, Floats]:
    """Their ELBOs, and what recency adds to each."""
    width, squared_length = len(whitened), dot(whitened, whitened)
    elbos, recency, residual = zeros(len(components)), zeros(len(components)), zeros(width)
    for at in range(len(components)):
        component = components[at]
        mean, recent = gaussians.points[component, :width], gaussians.points[component, width:]
        closeness = dot(whitened, mean) - gaussians.offsets[component, 0] / 2
        recency[at] = dot(whitened, recent) - gaussians.offsets[component, 1] / 2 - closeness
        elbos[at] = closeness - (squared_length + gaussians.penalties[component]) / 2
        loadings = matrix_at(gaussians.loadings, component, np.int16)
        if len(loadings):
            subtract(whitened, mean, residual)
            explained = product(loadings, residual)
            elbos[at] += dot(explained, explained) / (2 * FINE_LEVELS**2)
    return elbos, recency


@kernel
def route(
    experts: Experts, features: Floats, components: Ids, elbos: Floats, recency: Floats
) -> tuple[int, Floats]:
    """The place of the serving expert with the highest ELBO, and its logit for each component."""
    count, best, likelihoods = len(components), largest(elbos), zeros(len(experts.serving))
    for at in range(count):
        likelihoods[experts.owners[components[at]]] += np.exp(elbos[at] - best)
    place = 0
    for other in range(len(likelihoods)):
        place = other if likelihoods[other] > likelihoods[place] else place
    by_elbo, by_recency, by_head, rescaling = experts.blends[:, place]

    magnitude, plain, blended = max(-best, 1), zeros(count), zeros(count)
    for at in range(count):
        ratio = min((best - elbos[at]) / magnitude + 1, FURTHEST)
        plain[at], blended[at] = -by_elbo * np.log(ratio), -np.inf
        if experts.owners[components[at]] == place:
            recent_ratio = max(ratio - recency[at] / magnitude, NEAREST)
            blended[at] = plain[at] + by_recency * np.log(ratio / recent_ratio)

    reach, within_reach = largest(blended) - (DECISIVE + WIDEST_MARGIN * by_head), 0
    for at in range(count):
        within_reach += blended[at] > reach
    if within_reach > 1:
        outputs = head(experts, experts.serving[place], features, components)
        favourite = largest(outputs)
        for at in range(count):
            if outputs[at] > -np.inf:
                blended[at] += by_head * max(outputs[at] - favourite, -WIDEST_MARGIN)

    top = largest(blended)
    for at in range(count):
        is_own = experts.owners[components[at]] == place
        plain[at] = (blended[at] - top if is_own else min(plain[at], -TIE_BREAK)) * rescaling
    return place, plain


@kernel
def head(experts: Experts, expert: int, features: Floats, components: Ids) -> Floats:
    """Minus infinity for a component that it has no output for."""
    tensors, start = experts.tensors, experts.starts[expert]
    mask, weights = _tensor(tensors, start)[0], _tensor(tensors, start + 1)
    mixed, total = zeros(weights.shape[1]), 0.0
    for parent in range(len(mask)):
        first = start + HEAD_TENSORS + EXTRACTOR_TENSORS * parent
        share, extracted = np.exp(mask[parent] - largest(mask)), _extract(experts, first, features)
        total += share
        for at in range(len(mixed)):
            mixed[at] += share * extracted[at]
    outputs, bias = zeros(len(components)), _tensor(tensors, start + 2)[0]
    for at in range(len(components)):
        slot = experts.slots[expert, components[at]]
        outputs[at] = -np.inf if slot == NONE else dot(weights[slot], mixed) / total + bias[slot]
    return outputs


@kernel
def largest(values: Floats) -> float:
    best = values[0]
    for value in values:
        best = max(best, value)
    return best


@kernel
def _tensor(tensors: Ids, place: int) -> Floats:
    return matrix_at(tensors, place, np.float32)


@kernel
def _extract(experts: Experts, first: int, features: Floats) -> Floats:
    tensors, columns, values = experts.tensors, experts.columns, features
    if columns:
        cells, categories = features[-2 * columns :], _tensor(tensors, first + 4)
        slopes, low, high = experts.ramps[0], experts.ramps[1], experts.ramps[2]
        values = zeros(columns * CODE_WIDTH)
        for column in range(columns):
            category = categories[int(cells[columns + column]) % BUCKETS]
            for at in range(CODE_WIDTH):
                ramp = min(max(cells[column] * slopes[at], low[at]), high[at])
                values[column * CODE_WIDTH + at] = ramp - experts.ramps[3, at] + category[at]
    for layer in range(first, first + 4, 2):
        values, bias = product(_tensor(tensors, layer), values), _tensor(tensors, layer + 1)[0]
        for at in range(len(values)):
            value = values[at] + bias[at]
            values[at] = value / (1 + np.exp(-value)) if columns else max(value, 0)
    return values
