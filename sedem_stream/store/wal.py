"""Tying SQLite's write-ahead log (WAL) to its database file, which SQLite does not do.

SQLite applies whatever WAL lies beside a file. If the file was restored from a backup, the WAL of a
killed daemon would undo the restore, or corrupt it. So the file gets a new random token, its
`application_id`, whenever it is opened, and every commit copies that token into the WAL.

The layout is from https://sqlite.org/fileformat2.html.
"""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# The bytes of the `application_id`, within page 1.
_TOKEN = slice(68, 72)
# From the WAL's header: the page size and the salt.
_HEADER = struct.Struct(">8xI4x8s8x")
# From a frame's header: the page's number, a size that is 0 unless it commits, and the salt.
_FRAME = struct.Struct(">II8s8x")


class _Frame(NamedTuple):
    token: bytes | None
    commits: bool
    end: int


def path_of(database: Path) -> Path:
    return database.with_name(f"{database.name}-wal")


def is_foreign(database: Path) -> bool:
    """Say whether the WAL holds commits that were made to another copy of the file."""
    frames = list(_frames(database))
    # Format 1 set no token.
    token = next((frame.token for frame in frames if frame.token), bytes(4))
    with database.open("rb") as file:
        own = file.read(_TOKEN.stop)[_TOKEN]
    return any(frame.commits for frame in frames) and token != own


def renew_token(database: Path) -> None:
    """Write a new token into the file, which must have no connection and no WAL."""
    with database.open("r+b", buffering=0) as file:
        file.seek(_TOKEN.start)
        try:
            file.write(os.urandom(4))
        except OSError:  # On a full copy-on-write disk, the model must still open.
            return
        os.fsync(file.fileno())


def drop_uncommitted(database: Path) -> None:
    """Give back the space of a failed transaction, which SQLite would keep."""
    ends = [frame.end for frame in _frames(database) if frame.commits]
    end = max(ends, default=_HEADER.size)
    if path_of(database).stat().st_size > end:
        os.truncate(path_of(database), end)


def _frames(database: Path) -> Iterator[_Frame]:
    if not path_of(database).exists():
        return
    with path_of(database).open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size < _HEADER.size:
            return
        page_size, salt = _HEADER.unpack(file.read(_HEADER.size))
        step = _FRAME.size + max(page_size, _TOKEN.stop)
        for start in range(_HEADER.size, size - step + 1, step):
            data = os.pread(file.fileno(), _FRAME.size + _TOKEN.stop, start)
            page, commits, frame_salt = _FRAME.unpack_from(data)
            if frame_salt != salt:  # What follows is from before SQLite last rewound the WAL.
                return
            token = data[_FRAME.size :][_TOKEN] if page == 1 else None
            yield _Frame(token, bool(commits), start + step)
