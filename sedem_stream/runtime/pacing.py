"""How long a group of writes goes on, and whether it ends with a fit."""

import time
from collections.abc import Callable

from sedem_stream.learner import Learner, Snapshot

# Long enough to share a commit and a snapshot, short enough that acknowledgements keep flowing.
GROUP_SECONDS = 0.05
# A group that must end with a fit takes queued writes for this many times as long as the last fit
# took, up to a limit. Otherwise a fast stream would spend most of its time on fits.
GROUP_PER_FIT = 4
LONGEST_GROUP_SECONDS = 5.0


class Pacing:
    """While a model `is_queried`, its writer makes each fit, so that no caller waits for one."""

    def __init__(self, is_queried: Callable[[], bool]) -> None:
        self._is_queried = is_queried
        self._fit_seconds = 0.0

    def is_group_over(self, learner: Learner, seconds: float) -> bool:
        if seconds <= GROUP_SECONDS:
            return False
        if seconds > min(GROUP_PER_FIT * self._fit_seconds, LONGEST_GROUP_SECONDS):
            return True
        return not self._is_queried() or learner.snapshot().is_prepared

    def snapshot_of(self, learner: Learner) -> Snapshot:
        snapshot = learner.snapshot()
        if self._is_queried() and not snapshot.is_prepared:
            began = time.monotonic()
            snapshot.prepare()
            self._fit_seconds = time.monotonic() - began
        return snapshot
