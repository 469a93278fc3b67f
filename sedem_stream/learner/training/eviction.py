"""Sample selection: a policy gives each buffered sample a priority, and the lowest are evicted.

The default and the paper's policy keep what the frozen experts know least. The others are the
alternatives that the paper compares with.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from sedem_stream.device import Floats, Ints, Later, to_host, to_host_later
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import Groups
from sedem_stream.learner.training.buffer import Buffer

# An expert that has no output for a sample's label is taken to give it this probability. The value
# is a judgement: it keeps the cross-entropy finite, and above that of nearly any known label.
MIN_PROBABILITY = 1e-3
# This share of the buffer, a judgement, is split evenly among its components.
RESERVED_SHARE = 0.25
# As in MIR itself, interference is measured on a few random samples.
MIR_CANDIDATES = 50


def frozen_loss(table: ComponentTable, samples: Activations, labels: Ints) -> Later[Floats]:
    """Compute each sample's mean cross-entropy under the frozen experts, or zero if there are none.

    This is SEDEM's measure of a sample's novelty (Ye and Bors, 2023).
    """
    frozen = table.experts[:-1]
    if not frozen:
        return lambda: np.zeros(len(samples), np.float32)

    # An expert is run only on the samples whose labels it has an output for.
    owners_of_labels = set(table.owners[np.isin(table.labels, labels)].tolist())
    requests = []
    for index, expert in enumerate(frozen):
        if expert.id not in owners_of_labels:
            continue
        is_right_output = table.labels[expert.slots] == labels[:, None]
        rows = np.flatnonzero(is_right_output.any(1))
        fetch_outputs = to_host_later(expert.logits(samples[rows]).softmax(1))
        requests.append((index, rows, is_right_output[rows], fetch_outputs))

    def losses() -> Floats:
        probabilities = np.zeros((len(frozen), len(samples)), np.float32)
        for index, rows, is_right_output, fetch_outputs in requests:
            probabilities[index, rows] = (fetch_outputs() * is_right_output).sum(1)
        return -np.log(np.maximum(probabilities, MIN_PROBABILITY)).mean(0)

    return losses


@dataclass(frozen=True)
class Overflow:
    """What a policy may consult when the buffer holds more than its capacity.

    Attributes:
        buffer: The buffer, with the new samples at its end.
        new_samples: How many those are.
        generator: The model's source of randomness.
        interference: For some of the buffer's rows, how much a gradient step on the new samples
            would raise their loss.
    """

    buffer: Buffer
    new_samples: int
    generator: torch.Generator
    interference: Callable[[Ints], Floats]


def hardest(overflow: Overflow) -> Floats:
    """Keep the samples with the highest loss under the frozen experts, as the paper does."""
    return overflow.buffer.frozen_loss


def hardest_with_reserve(overflow: Overflow) -> Floats:
    """Keep the hardest samples, and each component's latest, so that the head forgets none."""
    buffer = overflow.buffer
    groups = Groups.by(buffer.components)
    newer_in_component = groups.counts_after()
    reserve_per_component = RESERVED_SHARE * buffer.capacity // len(groups.keys)
    # Among equally hard samples, the oldest of the fullest component is evicted first.
    priorities = buffer.frozen_loss - 1e-9 * newer_in_component
    return np.where(newer_in_component < reserve_per_component, np.inf, priorities)


def newest(overflow: Overflow) -> Floats:
    """Keep the latest samples, by giving all the same priority."""
    return np.zeros_like(overflow.buffer.frozen_loss)


def reservoir(overflow: Overflow) -> Floats:
    """Keep a uniform sample of the stream (Vitter, 1985)."""
    return overflow.buffer.random_keys


def cope(overflow: Overflow) -> Floats:
    """Keep an equal reservoir for each class, as CoPE does (De Lange and Tuytelaars, 2021)."""
    buffer = overflow.buffer
    order = buffer.random_keys.argsort(stable=True)
    higher_keys_in_component = Groups.by(buffer.components[order]).counts_after()
    priorities = np.empty_like(buffer.random_keys)
    priorities[order] = -higher_keys_in_component
    return priorities


def mir(overflow: Overflow) -> Floats:
    """Keep what learning the new samples would harm most, as MIR does (Aljundi et al., 2019)."""
    old_samples = len(overflow.buffer) - overflow.new_samples
    shuffled = to_host(torch.randperm(old_samples, generator=overflow.generator))
    candidates = shuffled[: max(MIR_CANDIDATES, 2 * overflow.new_samples)]
    priorities = np.full_like(overflow.buffer.frozen_loss, np.inf)
    priorities[candidates] = overflow.interference(candidates)
    return priorities


# The keys are the values of the setting `selection`.
POLICIES = {
    "novelty": hardest_with_reserve,
    "published": hardest,
    "oldest": newest,
    "reservoir": reservoir,
    "cope": cope,
    "mir": mir,
}
