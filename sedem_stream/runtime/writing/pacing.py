"""How long a group of writes goes on, and whether it ends with a fit."""

import time
from collections.abc import Callable

from sedem_stream.learner import Learner, Snapshot

# A judgement: long enough for writes to share a commit, and short enough to acknowledge them soon.
GROUP_SECONDS = 0.05
# A group that must end with a fit takes queued writes for this many times as long as the last fit
# took, up to a limit. Otherwise a fast stream would spend most of its time on fits.
GROUP_TO_FIT_RATIO = 4
MAX_GROUP_SECONDS = 5.0


class Pacing:
    """A writer's timing. While a model `is_queried`, the writer fits it, so no caller has to."""

    def __init__(self, is_queried: Callable[[], bool]) -> None:
        self._is_queried = is_queried
        self._fit_seconds = 0.0

    def is_group_over(self, learner: Learner, seconds: float) -> bool:
        """Say whether a group that has run for so many seconds should be committed now."""
        if seconds <= GROUP_SECONDS:
            return False
        if seconds > min(GROUP_TO_FIT_RATIO * self._fit_seconds, MAX_GROUP_SECONDS):
            return True
        return not self._is_queried() or learner.snapshot().is_prepared

    def snapshot_of(self, learner: Learner) -> Snapshot:
        snapshot = learner.snapshot()
        if self._is_queried() and not snapshot.is_prepared:
            began = time.monotonic()
            snapshot.prepare()
            self._fit_seconds = time.monotonic() - began
        return snapshot
