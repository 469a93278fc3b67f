"""Sample selection: a policy gives each buffered sample a priority, and the lowest are evicted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from sedem_stream.device import Floats, Ids, Later, to_host, to_host_later
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import Groups
from sedem_stream.learner.training.buffer import Buffer

# An expert that has no output for a sample's label is taken to give it this probability.
LEAST_PROBABILITY = 1e-3
# This share of the buffer is split evenly among its components, for their latest samples.
RESERVED_SHARE = 0.25
# As in MIR itself, interference is measured on a random few.
MIR_CANDIDATES = 50


def frozen_loss(table: ComponentTable, samples: Activations, labels: Ids) -> Later[Floats]:
    """Each sample's mean cross-entropy under the frozen experts; zero while there are none."""
    frozen, heads = table.experts[:-1], []
    if not frozen:
        return lambda: np.zeros(len(samples), np.float32)
    knowing = set(table.owners[np.isin(table.labels, labels)].tolist())
    for index, expert in enumerate(frozen):
        if expert.id in knowing:
            correct = table.labels[expert.slots] == labels[:, None]
            rows = np.flatnonzero(correct.any(1))
            head = to_host_later(expert.logits(samples[rows]).softmax(1))
            heads.append((index, rows, correct[rows], head))

    def losses() -> Floats:
        probabilities = np.zeros((len(frozen), len(samples)), np.float32)
        for index, rows, correct, head in heads:
            probabilities[index, rows] = (head() * correct).sum(1)
        return -np.log(np.maximum(probabilities, LEAST_PROBABILITY)).mean(0)

    return losses


@dataclass(frozen=True)
class Overflow:
    """A buffer that holds more than its capacity."""

    buffer: Buffer
    newcomers: int
    generator: torch.Generator
    interference: Callable[[Ids], Floats]
    """For some rows, how much an update on the newcomers would raise their loss."""


def hardest_with_reserve(overflow: Overflow) -> Floats:
    """As `hardest`, except that no component is crowded out, lest the head forget it."""
    buffer = overflow.buffer
    groups = Groups.by(buffer.components)
    newer = groups.counts_after()
    reserved = newer < RESERVED_SHARE * buffer.capacity // len(groups.keys)
    # Among equally hard samples, the fullest component gives way first.
    return np.where(reserved, np.inf, buffer.frozen_loss - 1e-9 * newer)


def hardest(overflow: Overflow) -> Floats:
    """The paper's policy: keep what the frozen experts know least."""
    return overflow.buffer.frozen_loss


def newest(overflow: Overflow) -> Floats:
    """No selection."""
    return np.zeros_like(overflow.buffer.frozen_loss)


def reservoir(overflow: Overflow) -> Floats:
    """A uniform sample of the stream (Vitter, 1985)."""
    return overflow.buffer.random_keys


def cope(overflow: Overflow) -> Floats:
    """An equal reservoir for each class (De Lange and Tuytelaars, 2021)."""
    order = overflow.buffer.random_keys.argsort(stable=True)
    priorities = np.empty_like(overflow.buffer.random_keys)
    priorities[order] = -Groups.by(overflow.buffer.components[order]).counts_after()
    return priorities


def mir(overflow: Overflow) -> Floats:
    """Keep what learning the newcomers would harm most (Aljundi et al., 2019)."""
    earlier = len(overflow.buffer) - overflow.newcomers
    rows = to_host(torch.randperm(earlier, generator=overflow.generator))
    rows = rows[: max(MIR_CANDIDATES, 2 * overflow.newcomers)]
    priorities = np.full_like(overflow.buffer.frozen_loss, np.inf)
    priorities[rows] = overflow.interference(rows)
    return priorities


# By the values of the setting `selection`.
POLICIES = {
    "novelty": hardest_with_reserve,
    "published": hardest,
    "oldest": newest,
    "reservoir": reservoir,
    "cope": cope,
    "mir": mir,
}
