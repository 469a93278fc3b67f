"""Compressed files, and how far one may expand."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path

from sedem_stream.errors import InvalidInput, LimitExceeded

OPENERS: dict[str, Callable[..., io.BufferedIOBase]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
# Tables shrink 3 to 20 times, and sparse ones some 100 times.
FREE_BYTES, MOST_EXPANSION = 64 << 20, 200


def open_bytes(path: Path) -> io.BufferedIOBase:
    opener = OPENERS.get(path.suffix.lower())
    return opener(path, "rb") if opener else path.open("rb")


def check_compressed(path: Path) -> None:
    """Unpack it once, which is far quicker than parsing it, to find damage or a bomb early."""
    unpacked = 0
    with path.open("rb") as packed, OPENERS[path.suffix.lower()](packed, "rb") as file:
        try:
            while block := file.read(1 << 20):
                unpacked += len(block)
                require_modest_expansion(path, packed.tell(), unpacked)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise InvalidInput(f"cannot unpack {path}: {error}") from None


def require_modest_expansion(path: Path | str, packed: int, unpacked: int) -> None:
    if unpacked > max(FREE_BYTES, MOST_EXPANSION * packed):
        raise LimitExceeded(
            f"{path} unpacks to over {FREE_BYTES >> 20} MiB and over {MOST_EXPANSION} times "
            "its size; if that is meant, give it as plain CSV"
        )
