"""Whether a daemon's models descend from what its data folder once published."""

from collections.abc import Callable

from sedem_stream.store.deletions import Deletions
from sedem_stream.store.log import Point
from sedem_stream.store.published.index import Entry


class Lineage:
    """`has_passed` says whether there is a model of that name whose log came through a point."""

    def __init__(self, deletions: Deletions, has_passed: Callable[[str, Point], bool]) -> None:
        self.deletions, self._has_passed = deletions, has_passed

    def includes(self, name: str, entry: Entry) -> bool:
        """A rollback adds to a log, so only a restored backup lacks a point that was published."""
        # Version 1 published no point.
        if entry.point is None or name in self.deletions.since(entry.as_of):
            return True
        return self._has_passed(name, entry.point)
