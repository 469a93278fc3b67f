"""The files at a URL, through fsspec."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import fsspec

from sedem_stream.errors import InvalidInput
from sedem_stream.extras import require_extra
from sedem_stream.store.errors import Damaged, StorageFailure

INDEX_FILE = "published.json"
DIGEST = re.compile(r"[0-9a-f]{64}")


def digest_of(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


class Location:
    """A folder or a bucket. Making one sends no request, so a daemon starts while it is down."""

    def __init__(self, url: str) -> None:
        # Backends quote the URL in their errors, so the only safe secret is one that is not there.
        if "://" in url and re.search(r"[@?]", url):
            raise InvalidInput(
                "a store's URL may hold no '@' or '?'; give credentials and options in the "
                "environment, such as AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL"
            )
        if url.startswith("s3://"):
            require_extra("s3", "S3")
        try:
            self._files, root = fsspec.url_to_fs(
                url, use_listings_cache=False, skip_instance_cache=True
            )
        except (ImportError, ValueError, TypeError) as error:
            raise InvalidInput(f"cannot open {url}: {error}") from None
        self.url: str = url if "://" in url else root
        folder = root.rstrip("/")
        self._index = f"{folder}/{INDEX_FILE}"
        self._pieces = f"{folder}/pieces"

    def read_index(self) -> bytes | None:
        return self._read(self._index)

    def write_index(self, data: bytes) -> None:
        """Replace the index atomically. The draft is a piece, so an abandoned one gets pruned."""
        draft = digest_of(data)
        self.write_piece(draft, data)
        with _store_errors():
            self._files.mv(f"{self._pieces}/{draft}", self._index)

    def read_piece(self, digest: str) -> bytes:
        if not DIGEST.fullmatch(digest):
            raise Damaged(f"{digest[:80]!r} is not the name of a piece")
        data = self._read(f"{self._pieces}/{digest}")
        if data is None:
            raise Damaged(f"piece {digest} is missing")
        if digest_of(data) != digest:
            raise Damaged(
                f"piece {digest} does not match its checksum; delete it, and the writer will "
                "upload it again"
            )
        return data

    def write_piece(self, digest: str, data: bytes | memoryview) -> None:
        with _store_errors():
            # The asynchronous backends are object stores, where this would create a bucket.
            if not self._files.async_impl:
                self._files.makedirs(self._pieces, exist_ok=True)
            self._files.pipe_file(f"{self._pieces}/{digest}", bytes(data))

    def delete_piece(self, digest: str) -> None:
        with _store_errors(), suppress(FileNotFoundError):
            self._files.rm_file(f"{self._pieces}/{digest}")

    def piece_sizes(self) -> dict[str, int]:
        """Return each piece's size in bytes, ignoring files whose names are not digests."""
        sizes = {}
        with _store_errors(), suppress(FileNotFoundError):
            for file in self._files.ls(self._pieces, detail=True):
                sizes[file["name"].rpartition("/")[2]] = file["size"]
        return {name: size for name, size in sizes.items() if DIGEST.fullmatch(name)}

    def _read(self, path: str) -> bytes | None:
        with _store_errors(), suppress(FileNotFoundError):
            return bytes(self._files.cat_file(path))
        return None


@contextmanager
def _store_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each backend raises its own kinds.
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise StorageFailure(f"the store failed: {reason}") from error
