"""When to freeze the newest expert and add another, and which expert gives way at the cap."""

from dataclasses import dataclass

import numpy as np
import torch

from sedem_stream.device import Mask, to_host
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Expert
from sedem_stream.learner.training.buffer import Buffer
from sedem_stream.settings import Settings

# Buffered samples that pass through a network at a time.
CHUNK = 256


def diversity(table: ComponentTable, buffer: Buffer) -> float:
    """The least share of the buffer on which a frozen expert and the newest answer differently."""
    newest = table.newest
    labels = table.labels_of(newest)
    # Experts with no label in common disagree on everything.
    rivals = [e for e in table.experts[:-1] if len(e.slots) and labels & table.labels_of(e)]
    if not rivals or not len(buffer):
        return 1.0

    experts = [newest, *rivals]
    chunks = (buffer[at : at + CHUNK] for at in range(0, len(buffer), CHUNK))
    favourites = [
        torch.stack([expert.logits(samples).argmax(1) for expert in experts]) for samples in chunks
    ]
    own, *others = (
        table.labels[expert.slots[slots]]
        for expert, slots in zip(experts, to_host(torch.cat(favourites, 1)), strict=True)
    )
    return float((np.stack(others) != own).mean(1).min())


def most_redundant(table: ComponentTable) -> tuple[Expert, Expert]:
    """The expert whose network matters least, and the one best placed to inherit its labels."""
    labels = {expert.id: table.labels_of(expert) for expert in table.experts}

    def redundancy(pair: tuple[Expert, Expert]) -> tuple[float, int, int]:
        retiring, heir = (labels[expert.id] for expert in pair)
        return len(retiring & heir) / max(len(retiring), 1), -pair[0].samples, -len(heir)

    pairs = [(a, b) for a in table.experts[:-1] for b in table.experts if a is not b]
    return max(pairs, key=redundancy)


@dataclass(frozen=True)
class OnNewMaterial:
    """The newest expert learns until new material arrives, so no sample of its own is wasted."""

    settings: Settings

    def eligible(self, table: ComponentTable) -> Mask:
        """The components that may take a sample: any, since a frozen expert's sums still grow."""
        return np.ones(len(table.owners), bool)

    def is_test_due(
        self, table: ComponentTable, buffer: Buffer, now: int, is_new: bool, routine: bool
    ) -> bool:
        """Whether the diversity test should decide now. `routine` is true every so often."""
        return is_new and len(buffer) == buffer.capacity and len(table.newest.slots) > 0


@dataclass(frozen=True)
class AtIntervals:
    """The newest expert takes every sample, and is tested as soon as it is old enough."""

    settings: Settings

    def eligible(self, table: ComponentTable) -> Mask:
        return table.owners == table.newest.id

    def is_test_due(
        self, table: ComponentTable, buffer: Buffer, now: int, is_new: bool, routine: bool
    ) -> bool:
        age = now - table.newest.born_at
        if len(table.experts) >= self.settings.max_experts or not len(table.newest.slots):
            return False
        if len(table.experts) == 1:
            return age >= self.settings.first_expert_samples
        return routine and len(buffer) == buffer.capacity and age >= self.settings.expert_patience


RULES: dict[str, type[OnNewMaterial | AtIntervals]] = {
    "novelty": OnNewMaterial,
    "published": AtIntervals,
}
