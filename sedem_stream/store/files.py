"""File operations that survive a power cut, and names that cannot leave their folder."""

import errno
import os
import re
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sedem_stream.errors import InvalidInput
from sedem_stream.store.errors import StorageFailure

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_STAGING_PREFIX = ".staging-"


def check_name(what: str, name: str) -> str:
    if not NAME.fullmatch(name):
        raise InvalidInput(
            f"{what} name {name[:80]!r} must be 1 to 64 letters, digits, '.', '_' or '-', "
            "and start with a letter or a digit"
        )
    return name


def storage_failure(error: OSError) -> StorageFailure:
    """The operating system's error, without the paths that it carries."""
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return StorageFailure("the daemon has no file descriptors left")
    return StorageFailure(f"the disk refused: {error.strerror or type(error).__name__}")


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise storage_failure(error) from error


def check_room(folder: Path, size: int) -> None:
    """Raise StorageFailure unless `size` bytes fit. Only a real write meets quotas and limits."""
    with disk_errors(), tempfile.TemporaryFile(dir=folder) as file:
        file.write(bytes(size))


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A private folder inside `folder`, from which a rename is atomic. It is removed afterwards."""
    with tempfile.TemporaryDirectory(prefix=_STAGING_PREFIX, dir=folder) as private:
        yield Path(private)


def staging_path(folder: Path) -> Path:
    """A name inside `folder` for something that the next start removes."""
    return folder / f"{_STAGING_PREFIX}{uuid.uuid4().hex}"


def abandoned_staging(folder: Path) -> list[Path]:
    """The staging folders, at any depth, that a killed process left behind."""
    return list(folder.rglob(f"{_STAGING_PREFIX}*"))


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a place to build a file or folder, which then appears at `path` whole or not at all."""
    with staging(path.parent) as private:
        draft = private / path.name
        yield draft
        sync(draft)
        draft.replace(path)
    sync(path.parent)


def remove_atomically(folder: Path) -> None:
    """It makes no new file or folder, so it works on the full disk that it may be meant to free."""
    doomed = folder.rename(staging_path(folder.parent))
    sync(folder.parent)
    shutil.rmtree(doomed, ignore_errors=True)


def sync(path: Path) -> None:
    """Flush a file's contents, or a folder's entries, to the disk."""
    # Windows opens no folder, and flushes only a file that is open for writing.
    is_windows = sys.platform == "win32"
    if is_windows and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
