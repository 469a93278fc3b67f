"""When to freeze the newest expert and add another, and which expert gives way at the cap."""

from dataclasses import dataclass

import numpy as np

from sedem_stream.learner.buffer import Buffer
from sedem_stream.learner.device import Ids, Mask, to_host
from sedem_stream.learner.expert import Activations, Expert
from sedem_stream.learner.roster import Roster
from sedem_stream.learner.settings import Settings

# Buffered samples that pass through a network at a time.
CHUNK = 256


def diversity(roster: Roster, buffer: Buffer) -> float:
    """The least share of the buffer on which a frozen expert and the newest answer differently."""
    newest = roster.newest
    labels = roster.labels_of(newest)
    # Experts with no label in common disagree on everything.
    rivals = [e for e in roster.experts[:-1] if len(e.slots) and labels & roster.labels_of(e)]
    if not rivals or not len(buffer):
        return 1.0

    def answers(expert: Expert, samples: Activations) -> Ids:
        return roster.labels[expert.slots[to_host(expert.logits(samples).argmax(1))]]

    chunks = (buffer[at : at + CHUNK] for at in range(0, len(buffer), CHUNK))
    differing = [
        np.stack([answers(rival, samples) for rival in rivals]) != answers(newest, samples)
        for samples in chunks
    ]
    return float(np.concatenate(differing, 1).mean(1).min())


def most_redundant(roster: Roster) -> tuple[Expert, Expert]:
    """The expert whose network matters least, and the one best placed to inherit its labels."""
    labels = {expert.id: roster.labels_of(expert) for expert in roster.experts}

    def redundancy(pair: tuple[Expert, Expert]) -> tuple[float, int, int]:
        retiring, heir = (labels[expert.id] for expert in pair)
        return len(retiring & heir) / max(len(retiring), 1), -pair[0].samples, -len(heir)

    pairs = [(a, b) for a in roster.experts[:-1] for b in roster.experts if a is not b]
    return max(pairs, key=redundancy)


@dataclass(frozen=True)
class OnNovelty:
    """The newest expert learns until novel material arrives, so no sample of its own is wasted."""

    settings: Settings

    def eligible(self, roster: Roster) -> Mask:
        """The components that may take a sample: any, since a frozen expert's sums still grow."""
        return np.ones(len(roster.owners), bool)

    def is_ripe(self, roster: Roster, buffer: Buffer, now: int, novel: bool, routine: bool) -> bool:
        """Whether the diversity test should decide now. `routine` is true every so often."""
        return novel and len(buffer) == buffer.capacity and len(roster.newest.slots) > 0


@dataclass(frozen=True)
class AsPublished:
    """The newest expert takes every sample, and is tested as soon as it is old enough."""

    settings: Settings

    def eligible(self, roster: Roster) -> Mask:
        return roster.owners == roster.newest.id

    def is_ripe(self, roster: Roster, buffer: Buffer, now: int, novel: bool, routine: bool) -> bool:
        age = now - roster.newest.born_at
        if len(roster.experts) >= self.settings.max_experts or not len(roster.newest.slots):
            return False
        if len(roster.experts) == 1:
            return age >= self.settings.first_expert_samples
        return routine and len(buffer) == buffer.capacity and age >= self.settings.expert_patience


RULES: dict[str, type[OnNovelty | AsPublished]] = {"novelty": OnNovelty, "published": AsPublished}
