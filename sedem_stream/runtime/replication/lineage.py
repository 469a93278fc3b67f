"""Whether a daemon's models descend from what its data folder once published."""

from collections.abc import Callable

from sedem_stream.store.deletions import Deletions
from sedem_stream.store.log import LogPoint
from sedem_stream.store.published.index import PublishedEntry


class Lineage:
    """A check that a data folder is not an older backup of the one that published.

    `has_passed` says whether there is a model of a given name whose log has passed a given point.
    """

    def __init__(self, deletions: Deletions, has_passed: Callable[[str, LogPoint], bool]) -> None:
        self.deletions = deletions
        self._has_passed = has_passed

    def includes(self, name: str, entry: PublishedEntry) -> bool:
        """Say whether the model descends from a published entry, or has been deleted since.

        A rollback adds to a log, so only a restored backup lacks a point that was published.
        """
        # Format 1 published no point.
        if entry.point is None or name in self.deletions.since(entry.as_of):
            return True
        return self._has_passed(name, entry.point)
