"""When to freeze the newest expert and add another, and which expert to retire at the cap."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from sedem_stream.device import Ints, Mask, to_host
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Expert
from sedem_stream.learner.training.buffer import Buffer
from sedem_stream.settings import Settings

# This many buffered samples pass through a network at a time, which bounds the working memory.
CHUNK_SAMPLES = 256


def diversity(table: ComponentTable, buffer: Buffer) -> float:
    """Measure SEDEM's expansion signal (Ye and Bors, 2023), from 0 to 1.

    Two experts' diversity is the share of the buffer for which their heads predict different
    labels. The signal is the newest expert's least diversity from any frozen one.
    """
    newest_labels = table.labels_of(table.newest)
    # An expert with no label in common disagrees on everything, so it need not be run.
    rivals = [
        expert
        for expert in table.experts[:-1]
        if len(expert.slots) and newest_labels & table.labels_of(expert)
    ]
    if not rivals or not len(buffer):
        return 1.0
    predictions = _predicted_labels([table.newest, *rivals], table, buffer)
    disagreements = (predictions[1:] != predictions[0]).mean(1)
    return float(disagreements.min())


def _predicted_labels(experts: list[Expert], table: ComponentTable, buffer: Buffer) -> Ints:
    """Run each expert's head over the buffer, and return label ids as `[experts, samples]`."""
    chunks = []
    for start in range(0, len(buffer), CHUNK_SAMPLES):
        samples = buffer[start : start + CHUNK_SAMPLES]
        chunks.append(torch.stack([expert.logits(samples).argmax(1) for expert in experts]))
    top_outputs = to_host(torch.cat(chunks, 1))
    components = [each.slots[top] for each, top in zip(experts, top_outputs, strict=True)]
    return table.labels[np.stack(components)]


def most_redundant(table: ComponentTable) -> tuple[Expert, Expert]:
    """Choose the frozen expert to retire, and the successor that takes over its components.

    The pair is the one in which the successor already knows the largest share of the other's
    labels. Ties retire the expert with the fewest samples, to the successor with the fewest labels.
    """
    labels = {expert.id: table.labels_of(expert) for expert in table.experts}

    def redundancy(pair: tuple[Expert, Expert]) -> tuple[float, int, int]:
        retired, successor = pair
        shared = labels[retired.id] & labels[successor.id]
        covered_share = len(shared) / max(len(labels[retired.id]), 1)
        return covered_share, -retired.samples, -len(labels[successor.id])

    pairs = [
        (retired, successor)
        for retired in table.experts[:-1]
        for successor in table.experts
        if retired is not successor
    ]
    return max(pairs, key=redundancy)


class ExpansionRule(Protocol):
    """Decides which components may learn, and when the diversity test may add an expert."""

    def eligible(self, table: ComponentTable) -> Mask:
        """Say which components may be assigned a sample."""

    def is_test_due(
        self, table: ComponentTable, buffer: Buffer, now: int, is_new: bool, routine: bool
    ) -> bool:
        """Say whether the diversity test should decide now.

        Args:
            table: The experts and their components.
            buffer: The newest expert's buffer.
            now: The number of samples seen.
            is_new: Whether a new label, or a new cluster of a label, has just arrived.
            routine: Whether `signal_interval` samples have passed since the last measurement.
        """


@dataclass(frozen=True)
class OnNovelty:
    """The default rule, which tests only when a new label or cluster arrives at a full buffer.

    So an expert is not frozen while its own labels are still arriving. Any component may take a
    sample, since the linear selector goes on learning for a frozen expert.
    """

    settings: Settings

    def eligible(self, table: ComponentTable) -> Mask:
        return np.ones(len(table.owners), bool)

    def is_test_due(
        self, table: ComponentTable, buffer: Buffer, now: int, is_new: bool, routine: bool
    ) -> bool:
        return is_new and buffer.is_full and len(table.newest.slots) > 0


@dataclass(frozen=True)
class AtIntervals:
    """The paper's rule: the newest expert takes every sample, and is tested once it is old enough.

    The first expert has none to be compared with, so it is frozen at a fixed age.
    """

    settings: Settings

    def eligible(self, table: ComponentTable) -> Mask:
        return table.owners == table.newest.id

    def is_test_due(
        self, table: ComponentTable, buffer: Buffer, now: int, is_new: bool, routine: bool
    ) -> bool:
        if len(table.experts) >= self.settings.max_experts or not len(table.newest.slots):
            return False
        age = now - table.newest.born_at
        if len(table.experts) == 1:
            return age >= self.settings.first_expert_samples
        return routine and buffer.is_full and age >= self.settings.expert_patience


# The keys are the values of the setting `expansion`.
RULES: dict[str, Callable[[Settings], ExpansionRule]] = {
    "novelty": OnNovelty,
    "published": AtIntervals,
}
