"""Sample selection: a policy gives each buffered sample a priority, and the lowest are evicted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from sedem_stream.learner.buffer import Buffer
from sedem_stream.learner.device import Floats, Ids, to_host
from sedem_stream.learner.expert import Activations
from sedem_stream.learner.groups import Groups
from sedem_stream.learner.roster import Roster

# An expert that has no output for a sample's label is taken to give it this probability.
LEAST_PROBABILITY = 1e-3
# This share of the buffer is split evenly among its components, for their latest samples.
RESERVED_SHARE = 0.25
# As in MIR itself, interference is measured on a random few.
MIR_CANDIDATES = 50


def surprise(roster: Roster, samples: Activations, labels: Ids) -> Floats:
    """Each sample's mean cross-entropy under the frozen experts; zero while there are none."""
    frozen = roster.experts[:-1]
    if not frozen:
        return np.zeros(len(samples), np.float32)
    probabilities = np.zeros((len(frozen), len(samples)), np.float32)
    knowing = set(roster.owners[np.isin(roster.labels, labels)].tolist())
    for index, expert in enumerate(frozen):
        if expert.id in knowing:
            correct = roster.labels[expert.slots] == labels[:, None]
            rows = np.flatnonzero(correct.any(1))
            head = to_host(expert.logits(samples[rows]).softmax(1))
            probabilities[index, rows] = (head * correct[rows]).sum(1)
    return -np.log(np.maximum(probabilities, LEAST_PROBABILITY)).mean(0)


@dataclass(frozen=True)
class Overflow:
    """A buffer that holds more than its capacity."""

    buffer: Buffer
    newcomers: int
    generator: torch.Generator
    interference: Callable[[Ids], Floats]
    """For some rows, how much an update on the newcomers would raise their loss."""


def novelty(overflow: Overflow) -> Floats:
    """The paper's policy, except that no component is crowded out, lest the head forget it."""
    buffer = overflow.buffer
    groups = Groups.by(buffer.components)
    newer = groups.counts_after()
    reserved = newer < RESERVED_SHARE * buffer.capacity // len(groups.keys)
    # Among equally novel samples, the fullest component gives way first.
    return np.where(reserved, np.inf, buffer.surprise - 1e-9 * newer)


def published(overflow: Overflow) -> Floats:
    """Keep what the frozen experts find most novel."""
    return overflow.buffer.surprise


def oldest(overflow: Overflow) -> Floats:
    """No selection."""
    return np.zeros_like(overflow.buffer.surprise)


def reservoir(overflow: Overflow) -> Floats:
    """A uniform sample of the stream (Vitter, 1985)."""
    return overflow.buffer.lottery


def cope(overflow: Overflow) -> Floats:
    """An equal reservoir for each class (De Lange and Tuytelaars, 2021)."""
    order = overflow.buffer.lottery.argsort(stable=True)
    priorities = np.empty_like(overflow.buffer.lottery)
    priorities[order] = -Groups.by(overflow.buffer.components[order]).counts_after()
    return priorities


def mir(overflow: Overflow) -> Floats:
    """Keep what learning the newcomers would harm most (Aljundi et al., 2019)."""
    elders = len(overflow.buffer) - overflow.newcomers
    rows = to_host(torch.randperm(elders, generator=overflow.generator))
    rows = rows[: max(MIR_CANDIDATES, 2 * overflow.newcomers)]
    priorities = np.full_like(overflow.buffer.surprise, np.inf)
    priorities[rows] = overflow.interference(rows)
    return priorities


POLICIES = {each.__name__: each for each in (novelty, published, oldest, reservoir, cope, mir)}
