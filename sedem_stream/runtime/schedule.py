"""When an automatic checkpoint is worth its cost."""

import math
from dataclasses import dataclass

from sedem_stream.runtime.limits import MIB, Limits

# A young model is saved whenever it has grown by this share, so that a restart takes a small part
# of the time that learning took; but not for less work than a start takes anyway.
GROWTH, LEAST_SECONDS = 0.05, 3.0
# A pause this long is used to save, once a replay would take this share of its limit. Size has no
# say in that: one photo may be megabytes of log, and is replayed at once.
IDLE_SECONDS, IDLE_SHARE = 2.0, 0.03
# A trickle is saved too, so that its raw inputs leave the log.
STALE_SECONDS = 600.0


@dataclass
class Backlog:
    """What a restart would have to replay. Times are on the monotonic clock."""

    saved_samples: int = 0
    seconds: float = 0.0
    size: int = 0
    first_write: float = 0.0
    last_write: float = 0.0
    is_urgent: bool = False
    """After a rollback, or when a full history waits for a checkpoint to move its base on."""

    def add(self, seconds: float, size: int, now: float, *, is_urgent: bool = False) -> None:
        self.first_write, self.last_write = self.first_write if self.size else now, now
        self.seconds += seconds
        self.size += size
        self.is_urgent |= is_urgent

    def is_due(
        self, samples_seen: int, limits: Limits, now: float, most_bytes: float = math.inf
    ) -> bool:
        if not self.size:
            return self.is_urgent
        share = IDLE_SHARE if now - self.last_write > IDLE_SECONDS else 1
        has_grown = samples_seen >= (1 + GROWTH) * self.saved_samples
        return (
            self.is_urgent
            or self.size >= min(most_bytes, limits.max_replay_mib * MIB)
            or self.seconds >= share * limits.max_replay_seconds
            or (has_grown and self.seconds >= LEAST_SECONDS)
            or now - self.first_write > STALE_SECONDS
        )
