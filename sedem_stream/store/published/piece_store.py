"""The writer's view of the pieces at a URL: it uploads missing ones, and prunes unused ones."""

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
        self._verified: set[str] = set()
        self._unused_since: dict[str, float] = {}
        self._pieces_by_manifest: dict[str, set[str]] = {}
        """The pieces that each manifest needs."""

    def refresh(self) -> None:
        """List the pieces that are really there, so that a lost one is uploaded again."""
        earlier = self._sizes
        self._sizes = self._location.piece_sizes()
        self._verified = {each for each in self._verified if self._sizes.get(each) == earlier[each]}

    def upload(self, snapshot: SnapshotPieces) -> Iterator[int]:
        """Upload the pieces that are lacking, and yield the size of each."""
        self._pieces_by_manifest[snapshot.manifest] = set(snapshot.pieces)
        for digest, data in snapshot.pieces.items():
            self._unused_since.pop(digest, None)
            if self._sizes.get(digest) != len(data) or not self._is_sound(digest):
                self._verified.discard(digest)
                self._location.write_piece(digest, data)
                self._sizes[digest] = len(data)
                self._verified.add(digest)
                yield len(data)

    def has_whole(self, manifest: str, *, may_read: bool) -> bool:
        """Say whether all of a snapshot's pieces are there. With `may_read`, verify them too."""
        pieces = self._pieces_of(manifest)
        if not pieces or not pieces <= self._sizes.keys():
            return False
        return not may_read or all(map(self._is_sound, pieces))

    def prune(self, manifests: set[str], *, at_once: bool = False) -> None:
        """Delete the pieces that none of `manifests` needs, after their grace or `at_once`."""
        needed = set()
        for manifest in manifests:
            needed |= self._pieces_of(manifest)
        for manifest in self._pieces_by_manifest.keys() - manifests:
            del self._pieces_by_manifest[manifest]

        now = time.monotonic()
        unused = self._sizes.keys() - needed
        self._unused_since = {digest: self._unused_since.get(digest, now) for digest in unused}
        for digest, since in self._unused_since.items():
            if at_once or now - since >= GRACE_SECONDS:
                self._location.delete_piece(digest)

    def _pieces_of(self, manifest: str) -> set[str]:
        """Return the pieces that a manifest needs, or the empty set if the manifest is lost."""
        if manifest not in self._pieces_by_manifest:
            with suppress(Damaged):
                self._pieces_by_manifest[manifest] = pieces_of(self._location, manifest)
        return self._pieces_by_manifest.get(manifest, set())

    def _is_sound(self, digest: str) -> bool:
        """Verify a piece from an earlier run once, since a power cut may have damaged it."""
        if digest not in self._verified:
            with suppress(Damaged):
                self._location.read_piece(digest)
                self._verified.add(digest)
        return digest in self._verified
