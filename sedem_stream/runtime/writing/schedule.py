"""When an automatic checkpoint is worth its cost."""

import math
from dataclasses import dataclass

from sedem_stream.runtime.limits import MIB, Limits

# These values are judgements of a checkpoint's cost against a restart's.
# A new model is saved whenever it has grown by this share, so that a restart takes a small part of
# the time that learning took. It is not saved for less work than a start takes anyway.
GROWTH_SHARE = 0.05
MIN_REPLAY_SECONDS = 3.0
# A pause this long is used to save, once a replay would take this share of its time limit. Bytes do
# not count for that: one photo may be megabytes of log, and yet is replayed at once.
IDLE_SECONDS = 2.0
IDLE_SHARE = 0.03
# Even a slow stream is saved after this long, so that its raw inputs leave the log.
STALE_SECONDS = 600.0


@dataclass
class Backlog:
    """What a restart would have to replay. Times are on the monotonic clock."""

    saved_samples: int = 0
    """The model's sample count at its last checkpoint."""
    seconds: float = 0.0
    size_bytes: int = 0
    first_write: float = 0.0
    last_write: float = 0.0
    is_urgent: bool = False
    """It is set after a rollback, and when a full history needs a checkpoint to move its base."""

    def add(self, seconds: float, size_bytes: int, now: float, *, is_urgent: bool = False) -> None:
        if not self.size_bytes:
            self.first_write = now
        self.last_write = now
        self.seconds += seconds
        self.size_bytes += size_bytes
        self.is_urgent |= is_urgent

    def is_due(
        self, samples_seen: int, limits: Limits, now: float, max_gap_bytes: float = math.inf
    ) -> bool:
        if not self.size_bytes:
            return self.is_urgent
        share = IDLE_SHARE if now - self.last_write > IDLE_SECONDS else 1
        has_grown = samples_seen >= (1 + GROWTH_SHARE) * self.saved_samples
        return (
            self.is_urgent
            or self.size_bytes >= min(max_gap_bytes, limits.max_replay_mib * MIB)
            or self.seconds >= share * limits.max_replay_seconds
            or (has_grown and self.seconds >= MIN_REPLAY_SECONDS)
            or now - self.first_write > STALE_SECONDS
        )
