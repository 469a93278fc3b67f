"""Opening compressed files, and refusing decompression bombs."""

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
# Any file may unpack to this size.
FREE_BYTES = 64 << 20
# A larger one may be this many times its packed size. Tables shrink 3 to 20 times, and sparse ones
# some 100 times.
MOST_EXPANSION = 200


def open_bytes(path: Path) -> io.BufferedIOBase:
    """Open a file for reading, and unpack it on the way if its suffix says it is compressed."""
    opener = OPENERS.get(path.suffix.lower())
    return opener(path, "rb") if opener else path.open("rb")


def check_compressed(path: Path) -> None:
    """Unpack a file once, which is far quicker than parsing it, to find damage or a bomb early."""
    unpacked = 0
    with path.open("rb") as packed, OPENERS[path.suffix.lower()](packed, "rb") as file:
        try:
            while block := file.read(1 << 20):
                unpacked += len(block)
                refuse_bomb(path, packed.tell(), unpacked)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise InvalidInput(f"cannot unpack {path}: {error}") from None


def refuse_bomb(path: Path | str, packed_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(FREE_BYTES, MOST_EXPANSION * packed_bytes):
        raise LimitExceeded(
            f"{path} unpacks to over {FREE_BYTES >> 20} MiB and over {MOST_EXPANSION} times "
            "its size; if that is meant, give it as plain CSV"
        )
