"""The pieces at a URL, as their writer keeps them: none missing, and none for too long."""

import time
from collections.abc import Iterable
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

    def count(self) -> None:
        """Look at what is really there, so that a lost piece is uploaded again."""
        self._sizes = self._location.piece_sizes()
        self._sound &= self._sizes.keys()

    def supply(self, digest: str, data: bytes | memoryview) -> int:
        """Returns the bytes that had to be uploaded."""
        self._unused_since.pop(digest, None)
        if self._sizes.get(digest) == len(data) and self._is_sound(digest):
            return 0
        self._location.write_piece(digest, data)
        self._sizes[digest] = len(data)
        self._sound.add(digest)
        return len(data)

    def prune(
        self, manifests: set[str], snapshots: Iterable[SnapshotPieces], *, at_once: bool = False
    ) -> None:
        """Keep the snapshots that the index may name, and those that it is about to."""
        needed = {digest for snapshot in snapshots for digest in snapshot.pieces}
        for manifest in manifests - needed:
            # Without its manifest, no replica can load a snapshot.
            with suppress(Damaged):
                needed |= pieces_of(self._location, manifest)
        now, unused = time.monotonic(), self._sizes.keys() - needed
        self._unused_since = {digest: self._unused_since.get(digest, now) for digest in unused}
        for digest, since in self._unused_since.items():
            if at_once or now - since >= GRACE_SECONDS:
                self._location.delete_piece(digest)

    def _is_sound(self, digest: str) -> bool:
        """A piece from an earlier run is read back once: a power cut may have hollowed it."""
        if digest not in self._sound:
            with suppress(Damaged):
                self._location.read_piece(digest)
                self._sound.add(digest)
        return digest in self._sound
