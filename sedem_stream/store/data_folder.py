"""A daemon's data folder.

sedem.json    the format version
lock          locked by the one daemon that uses the folder
identity      a random name, by which a publisher recognises its own URL
deleted/      when models were deleted
models/NAME   each model's folder
"""

import fcntl
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sedem_stream.store.deletions import Deletions
from sedem_stream.store.errors import AlreadyExists, Damaged, StorageFailure
from sedem_stream.store.files import (
    NAME_PATTERN,
    abandoned_staging,
    atomically,
    check_name,
    remove_atomically,
    staging,
    sync,
)
from sedem_stream.store.format import VERSION, check_version
from sedem_stream.store.model_folder import ModelFolder


class DataFolder:
    """A data folder, locked for this process until `close` or until the process ends."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._models = path / "models"
        self.deletions = Deletions(path / "deleted")
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = (path / "lock").open("a")
        try:
            self._claim()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._lock.close()

    def identity(self) -> str:
        """Return the folder's random name, which is made at first need and then stored."""
        path = self.path / "identity"
        if not path.exists():
            with atomically(path) as draft:
                draft.write_text(uuid.uuid4().hex + "\n")
        return path.read_text().strip()

    def copy_id(self) -> str:
        """Return a name that a copy of the folder does not share, and that needs no write."""
        # Nothing is ever written to the lock, so its time is that of the folder's first use.
        stat = os.fstat(self._lock.fileno())
        return hashlib.sha256(f"{stat.st_ino} {stat.st_mtime_ns}".encode()).hexdigest()[:8]

    def models(self) -> list[ModelFolder]:
        """List the models' folders, ignoring any folder whose name no model could have."""
        folders = sorted(self._models.glob("*/"))
        return [ModelFolder(path) for path in folders if NAME_PATTERN.fullmatch(path.name)]

    def model(self, name: str) -> ModelFolder:
        return ModelFolder(self._models / check_name("model", name))

    @contextmanager
    def creating(self, name: str) -> Iterator[ModelFolder]:
        """Yield a new model's folder to fill. The model exists only once the block has ended."""
        path = self.model(name).path
        if path.exists():
            raise AlreadyExists(f"there is already a model named {name!r}")
        with atomically(path) as draft:
            folder = ModelFolder(draft)
            folder.create()
            with closing(folder.database):
                yield folder

    def delete(self, name: str) -> None:
        path = self.model(name).path
        is_recorded = self._record_deletion(name)
        remove_atomically(path)
        if not is_recorded:  # The disk may have room now.
            self._record_deletion(name)

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield a temporary folder on the same disk as the models."""
        with staging(self._models) as private:
            yield private

    def _record_deletion(self, name: str) -> bool:
        """Record a deletion for the publisher, and return False if the disk refused.

        Without the record, the next start may take the folder for a backup, and refuse to publish.
        """
        try:
            if (self.path / "identity").exists():
                self.deletions.record(name)
        except OSError:
            return False
        return True

    def _claim(self) -> None:
        """Lock the folder, check its format, and clean up after a killed daemon."""
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StorageFailure(f"{self.path} is in use by another daemon") from None
        marker = self.path / "sedem.json"
        if not marker.exists() and self._models.exists():
            raise StorageFailure(f"{self.path} has a models folder but no {marker.name}")
        version = _read_version(marker) if marker.exists() else 0
        check_version(str(self.path), version)
        # The version is raised before anything is added that an earlier release would misread.
        if version < VERSION:
            self._write_version(marker)
        self._models.mkdir(mode=0o700, exist_ok=True)
        sync(self.path)
        for abandoned in abandoned_staging(self._models):
            shutil.rmtree(abandoned, ignore_errors=True)
        for model in self.models():
            with suppress(OSError):  # That model's own calls will say what is wrong.
                model.add_missing_folders()

    def _write_version(self, marker: Path) -> None:
        with atomically(marker) as draft:
            draft.write_text(json.dumps({"format_version": VERSION}) + "\n")
        sync(self.path.parent)


def _read_version(marker: Path) -> int:
    try:
        return int(json.loads(marker.read_text())["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise Damaged(f"{marker} does not hold a format version") from error
