"""Sample selection: a policy gives each buffered sample a priority, and the lowest are evicted."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from sedem_stream.learner.buffer import Buffer
from sedem_stream.learner.expert import Activations
from sedem_stream.learner.roster import Roster

# An expert that has no output for a sample's label is taken to give it this probability.
LEAST_PROBABILITY = 1e-3
# This share of the buffer is split evenly among its components, for their latest samples.
RESERVED_SHARE = 0.25
# As in MIR itself, interference is measured on a random few.
MIR_CANDIDATES = 50


def surprise(roster: Roster, samples: Activations, labels: Tensor) -> Tensor:
    """Each sample's mean cross-entropy under the frozen experts; zero while there are none."""
    frozen = roster.experts[:-1]
    if not frozen:
        return samples.features.new_zeros(len(samples))
    probabilities = samples.features.new_zeros(len(frozen), len(samples))
    knowing = set(roster.owners[torch.isin(roster.labels, labels)].tolist())
    for index, expert in enumerate(frozen):
        if expert.id in knowing:
            correct = roster.labels[expert.slots] == labels[:, None]
            rows = correct.any(1)
            asked = samples if rows.all() else samples[rows]
            probabilities[index, rows] = (expert.logits(asked).softmax(1) * correct[rows]).sum(1)
    return -probabilities.clamp(min=LEAST_PROBABILITY).log().mean(0)


@dataclass(frozen=True)
class Overflow:
    """A buffer that holds more than its capacity."""

    buffer: Buffer
    newcomers: int
    generator: torch.Generator
    interference: Callable[[Tensor], Tensor]
    """For some rows, how much an update on the newcomers would raise their loss."""


def novelty(overflow: Overflow) -> Tensor:
    """The paper's policy, except that no component is crowded out, lest the head forget it."""
    buffer = overflow.buffer
    newness = torch.arange(len(buffer), device=buffer.places.device)
    ranks = _rank_in_component(buffer, newness)
    reserved = ranks < RESERVED_SHARE * buffer.capacity // len(buffer.components.unique())
    # Among equally novel samples, the fullest component gives way first.
    return (buffer.surprise.double() - 1e-9 * ranks).masked_fill(reserved, math.inf)


def published(overflow: Overflow) -> Tensor:
    """Keep what the frozen experts find most novel."""
    return overflow.buffer.surprise


def oldest(overflow: Overflow) -> Tensor:
    """No selection."""
    return torch.zeros_like(overflow.buffer.surprise)


def reservoir(overflow: Overflow) -> Tensor:
    """A uniform sample of the stream (Vitter, 1985)."""
    return overflow.buffer.lottery


def cope(overflow: Overflow) -> Tensor:
    """An equal reservoir for each class (De Lange and Tuytelaars, 2021)."""
    return -_rank_in_component(overflow.buffer, overflow.buffer.lottery)


def mir(overflow: Overflow) -> Tensor:
    """Keep what learning the newcomers would harm most (Aljundi et al., 2019)."""
    elders = len(overflow.buffer) - overflow.newcomers
    priorities = torch.full_like(overflow.buffer.surprise, math.inf)
    rows = torch.randperm(elders, generator=overflow.generator).to(priorities.device)
    rows = rows[: max(MIR_CANDIDATES, 2 * overflow.newcomers)]
    return priorities.index_copy(0, rows, overflow.interference(rows))


POLICIES = {each.__name__: each for each in (novelty, published, oldest, reservoir, cope, mir)}


def _rank_in_component(buffer: Buffer, merit: Tensor) -> Tensor:
    """For each sample, how many of its component have more `merit`."""
    order = merit.argsort(descending=True, stable=True)
    components, grouping = buffer.components[order].sort(stable=True)
    ranks = torch.arange(len(buffer), device=order.device)
    ranks -= torch.searchsorted(components, components)
    return torch.empty_like(ranks).index_copy(0, order[grouping], ranks)
