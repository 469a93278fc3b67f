"""Whether a daemon's models descend from what its data folder once published."""

from collections.abc import Callable, Iterable

from sedem_stream.runtime.writer import Writer
from sedem_stream.store.deletions import Deletions
from sedem_stream.store.log import Point
from sedem_stream.store.published.index import Entry


class Lineage:
    def __init__(self, deletions: Deletions, writers: Callable[[], Iterable[Writer]]) -> None:
        self.deletions, self._writers = deletions, writers

    def heads(self) -> dict[str, Point | None]:
        """No earlier than the snapshots that were read before the call."""
        return {writer.folder.name: writer.head for writer in self._writers()}

    def includes(self, name: str, entry: Entry) -> bool:
        """A rollback adds to a log, so only a restored backup lacks a point that was published."""
        # Version 1 published no point.
        if entry.point is None or name in self.deletions.since(entry.as_of):
            return True
        folders = (writer.folder for writer in self._writers())
        return any(each.name == name and each.log.includes(entry.point) for each in folders)
