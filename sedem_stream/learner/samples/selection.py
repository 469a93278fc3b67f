"""Selections from the store. A sample is dropped once none of them, nor the buffer, has it."""

import numpy as np

from sedem_stream.device import Ids, Mask
from sedem_stream.learner.groups import Groups
from sedem_stream.learner.samples.queries import scrambled
from sedem_stream.learner.samples.samples import Samples
from sedem_stream.settings import Settings

# This share of the memory is the stream's end, so that the scorecard follows a long stream.
LATEST_SHARE = 1 / 12
# Beside the memory, the latest corrections are kept, up to this share of its size.
CORRECTIONS_SHARE = 1 / 8


def memory_capacity(samples: Samples, settings: Settings) -> int:
    if not settings.keeps_memory:
        return 0
    return min(settings.memory_size, (settings.memory_mib << 20) // samples.bytes_per_sample)


def in_memory(samples: Samples, settings: Settings) -> Mask:
    """Select the latest samples, and a uniform draw from each label.

    Each label keeps the samples with the highest random keys (Vitter, 1985). The fullest label
    gives way first, so a rare one keeps all of its own.
    """
    capacity = memory_capacity(samples, settings)
    if len(samples) <= capacity:
        return np.ones(len(samples), bool)
    salt = scrambled(np.array([settings.seed + 1], np.uint64))
    keys = scrambled(samples.serials.astype(np.uint64) ^ salt)
    order = keys.argsort()
    ranks = np.empty(len(samples), np.int64)
    ranks[order] = Groups.by(samples.labels[order]).counts_after()
    ranks[len(samples) - int(LATEST_SHARE * capacity) :] = -1
    is_selected = np.zeros(len(samples), bool)
    is_selected[ranks.argsort(stable=True)[:capacity]] = True
    return is_selected


def among_corrections(samples: Samples, settings: Settings) -> Mask:
    """Select the latest corrections."""
    most = int(np.ceil(CORRECTIONS_SHARE * memory_capacity(samples, settings)))
    later = samples.is_correction[::-1].cumsum()[::-1]
    return samples.is_correction & (later <= most)


def newest_of_each_label(labels: Ids, stream_counts: Ids, size: int) -> Mask:
    """Select about `size` samples, in the stream's proportions but with a floor for each label.

    `stream_counts` is indexed by label.
    """
    groups = Groups.by(labels)
    shares = stream_counts[labels] / max(stream_counts[groups.keys].sum(), 1)
    floor = max(size / (3 * max(len(groups.keys), 1)), 2)
    return groups.counts_after() < np.maximum(size * shares, floor)
