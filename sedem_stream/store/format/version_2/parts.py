"""Building today's selectors and experts from those of format 2."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Ints, to_host
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Expert
from sedem_stream.learner.experts.networks import Cnn, Mlp, network_for
from sedem_stream.learner.selectors.centres import Centres
from sedem_stream.learner.selectors.linear import HALF_WEIGHT_SAMPLES, LinearSelector
from sedem_stream.learner.selectors.linear_scorer import LinearScorer
from sedem_stream.learner.selectors.loadings import LoadingsBlock
from sedem_stream.settings import Settings


def centres(points: Tensor, **fields: Any) -> Centres:
    """Keep each component's mean, and drop the second, fading mean that format 2 had."""
    return Centres(means=points[:, 0].contiguous(), **fields)


def decoders(
    centres: Centres, blocks: dict[int, Any], fields: Any = (), **rest: Any
) -> LinearScorer:
    """Drop the decoders of single fields."""
    upgraded = {index: _block(block, centres.counts) for index, block in blocks.items()}
    return LinearScorer(centres, blocks=upgraded, **rest)


def whole_selector(whole: LinearSelector, fields: Any) -> LinearSelector:
    """Keep the selector of the whole input, and drop those of single fields."""
    return whole


def expert(blend: None, **fields: Any) -> Expert:
    return Expert(**fields)


def experts_read_cells(table: ComponentTable) -> bool:
    """Say whether the experts' network read a table's cells, as none does today."""
    return not isinstance(table.newest.network, Mlp | Cnn)


def with_plain_networks(
    table: ComponentTable, encoder: Encoder, settings: Settings
) -> ComponentTable:
    """Give experts that read cells a new, untrained network. The trees now do their work."""
    if not experts_read_cells(table):
        return table
    network = network_for(encoder.shape, settings)
    generator = torch.Generator().manual_seed(settings.seed)
    experts: list[Expert] = []
    for old in table.experts:
        new = Expert.untrained(experts, network, old.born_at, settings, generator, encoder.device)
        for component in np.flatnonzero(table.owners == old.id).tolist():
            new = new.with_output(component)
        experts.append(replace(new, id=old.id, samples=old.samples))
    return replace(table, experts=tuple(experts))


def _block(stored: Any, counts: Ints) -> LoadingsBlock:
    """Work out each direction's scatter, by reversing how its loading was scaled."""
    samples = counts[stored.components]
    sizes = samples.repeat(stored.ranks)
    trust = Settings.direction_weight * sizes / (sizes + HALF_WEIGHT_SAMPLES)
    variances = 1 / (1 - to_host(stored.loadings.square().sum(1)).clip(max=1 - 1e-6))
    return LoadingsBlock(
        **vars(stored), scatters=sizes * (1 + (variances - 1) / trust), samples=samples
    )
