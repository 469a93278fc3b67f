"""The pieces at a URL, as their writer keeps them: none missing, and none for too long."""

import time
from collections.abc import Iterator
from contextlib import suppress

from sedem_stream.store.errors import Damaged
from sedem_stream.store.published.location import Location
from sedem_stream.store.published.pieces import SnapshotPieces, pieces_of

# A piece outlives the last index that named it by this long, for replicas that are still reading.
GRACE_SECONDS = 60.0


class PieceStore:
    def __init__(self, location: Location) -> None:
        self._location = location
        self._sizes: dict[str, int] = {}
        self._sound: set[str] = set()
        self._unused_since: dict[str, float] = {}
        self._contents: dict[str, set[str]] = {}
        """The pieces that each manifest needs."""

    def count(self) -> None:
        """Look at what is really there, so that a lost piece is uploaded again."""
        earlier, self._sizes = self._sizes, self._location.piece_sizes()
        self._sound = {each for each in self._sound if self._sizes.get(each) == earlier[each]}

    def supply(self, snapshot: SnapshotPieces) -> Iterator[int]:
        """Upload the pieces that are lacking, and yield the size of each."""
        self._contents[snapshot.manifest] = set(snapshot.pieces)
        for digest, data in snapshot.pieces.items():
            self._unused_since.pop(digest, None)
            if self._sizes.get(digest) != len(data) or not self._is_sound(digest):
                self._sound.discard(digest)
                self._location.write_piece(digest, data)
                self._sizes[digest] = len(data)
                self._sound.add(digest)
                yield len(data)

    def has_whole(self, manifest: str, *, may_read: bool) -> bool:
        """Unless it `may_read` them, it takes the pieces that are there to be sound."""
        pieces = self._pieces_of(manifest)
        if not pieces or not pieces <= self._sizes.keys():
            return False
        return not may_read or all(map(self._is_sound, pieces))

    def prune(self, manifests: set[str], *, at_once: bool = False) -> None:
        """Keep the snapshots that the index may name, and those that it is about to."""
        needed = {digest for manifest in manifests for digest in self._pieces_of(manifest)}
        self._contents = {each: self._contents[each] for each in manifests & self._contents.keys()}
        now, unused = time.monotonic(), self._sizes.keys() - needed
        self._unused_since = {digest: self._unused_since.get(digest, now) for digest in unused}
        for digest, since in self._unused_since.items():
            if at_once or now - since >= GRACE_SECONDS:
                self._location.delete_piece(digest)

    def _pieces_of(self, manifest: str) -> set[str]:
        """Return none if the manifest is lost, since no replica can then load its snapshot."""
        if manifest not in self._contents:
            with suppress(Damaged):
                self._contents[manifest] = pieces_of(self._location, manifest)
        return self._contents.get(manifest, set())

    def _is_sound(self, digest: str) -> bool:
        """A piece from an earlier run is read back once: a power cut may have hollowed it."""
        if digest not in self._sound:
            with suppress(Damaged):
                self._location.read_piece(digest)
                self._sound.add(digest)
        return digest in self._sound
