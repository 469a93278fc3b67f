"""Selections from the store. A sample is dropped once none of them, nor the buffer, has it."""

import math

import numpy as np

from sedem_stream.device import Ints, Mask
from sedem_stream.learner.groups import Groups
from sedem_stream.learner.samples.queries import mix_bits
from sedem_stream.learner.samples.samples import Samples
from sedem_stream.settings import Settings

# These shares of the memory's capacity are judgements. The first is for the stream's latest
# samples, so that the scorecard follows a long stream.
LATEST_SHARE = 1 / 12
# The second is for the latest corrections, which are kept beside the memory.
CORRECTIONS_SHARE = 1 / 8


def memory_capacity(samples: Samples, settings: Settings) -> int:
    """Count the samples like these that fit both `memory_size` and `memory_mib`."""
    if not settings.keeps_memory:
        return 0
    memory_bytes = settings.memory_mib << 20
    return min(settings.memory_size, memory_bytes // samples.bytes_per_sample)


def in_memory(samples: Samples, settings: Settings) -> Mask:
    """Select the memory: the latest samples, and a class-balanced reservoir (Vitter, 1985).

    Each label keeps its samples with the highest random keys. The fullest label loses samples
    first, so a rare one keeps all of its own. A key is a hash of the sample's serial, so it need
    not be stored.
    """
    capacity = memory_capacity(samples, settings)
    if len(samples) <= capacity:
        return np.ones(len(samples), bool)
    salt = mix_bits(np.array([settings.seed + 1], np.uint64))
    keys = mix_bits(samples.serials.astype(np.uint64) ^ salt)

    # A sample's rank counts its label's samples that have higher keys. The lowest ranks are kept.
    order = keys.argsort()
    ranks = np.empty(len(samples), np.int64)
    ranks[order] = Groups.by(samples.labels[order]).counts_after()
    first_of_latest = len(samples) - int(LATEST_SHARE * capacity)
    ranks[first_of_latest:] = -1

    is_selected = np.zeros(len(samples), bool)
    is_selected[ranks.argsort(stable=True)[:capacity]] = True
    return is_selected


def among_corrections(samples: Samples, settings: Settings) -> Mask:
    """Select the latest corrections."""
    capacity = math.ceil(CORRECTIONS_SHARE * memory_capacity(samples, settings))
    corrections_from_here_on = samples.is_correction[::-1].cumsum()[::-1]
    return samples.is_correction & (corrections_from_here_on <= capacity)


def newest_of_each_label(labels: Ints, stream_counts: Ints, size: int) -> Mask:
    """Select about `size` samples, in the stream's proportions but with a floor for each label.

    Args:
        labels: `[samples]`, oldest first.
        stream_counts: Each label's count in the whole stream, indexed by label id.
        size: How many samples to select, before the floor is applied.
    """
    groups = Groups.by(labels)
    shares = stream_counts[labels] / max(stream_counts[groups.keys].sum(), 1)
    label_count = max(len(groups.keys), 1)
    # The floor is a third of an even share, and enough to leave one sample out.
    floor = max(size / (3 * label_count), 2)
    quotas = np.maximum(size * shares, floor)
    return groups.counts_after() < quotas
