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

NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_STAGING_PREFIX = ".staging-"


def check_name(what: str, name: str) -> str:
    """Return the name of a model or a checkpoint, or refuse it if it is unsafe in a path."""
    if not NAME_PATTERN.fullmatch(name):
        raise InvalidInput(
            f"{what} name {name[:80]!r} must be 1 to 64 letters, digits, '.', '_' or '-', "
            "and start with a letter or a digit"
        )
    return name


def storage_failure(error: OSError) -> StorageFailure:
    """Describe an operating system's error for a caller, leaving out the paths in it."""
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return StorageFailure("the daemon has no file descriptors left")
    return StorageFailure(f"the disk refused: {error.strerror or type(error).__name__}")


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise storage_failure(error) from error


def check_room(folder: Path, size_bytes: int) -> None:
    """Raise StorageFailure unless so many bytes fit. It really writes, to run into any quota."""
    with disk_errors(), tempfile.TemporaryFile(dir=folder) as file:
        file.write(bytes(size_bytes))


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder inside `folder`, from which a rename is atomic."""
    with tempfile.TemporaryDirectory(prefix=_STAGING_PREFIX, dir=folder) as private:
        yield Path(private)


def staging_path(folder: Path) -> Path:
    """Return an unused path inside `folder`. The next start removes whatever is left there."""
    return folder / f"{_STAGING_PREFIX}{uuid.uuid4().hex}"


def abandoned_staging(folder: Path) -> list[Path]:
    """List the staging folders, at any depth, that a killed process left behind."""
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
    """Remove a folder whole or not at all. Nothing is created, so it works on a full disk."""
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
