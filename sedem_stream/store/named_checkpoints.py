"""The checkpoints that a user has named, which stay until the user deletes them."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from sedem_client import CheckpointInfo
from sedem_stream.errors import LimitExceeded, NotFound
from sedem_stream.store.checkpoint import read_info
from sedem_stream.store.errors import AlreadyExists, Damaged, NewerFormat
from sedem_stream.store.files import check_name, sync
from sedem_stream.store.history.inventory import Inventory
from sedem_stream.store.provenance import Provenance


class NamedCheckpoints:
    def __init__(self, folder: Path) -> None:
        self.unwritten: dict[str, Future[Provenance]] = {}
        """The checkpoints that have been captured and are still being written, by name."""
        self._folder = folder

    def describe(self) -> list[CheckpointInfo]:
        """Describe the checkpoints, oldest first."""
        return sorted(map(_describe, self._files()), key=lambda info: info.created_at)

    def inventories(self) -> Iterator[tuple[str, Inventory]]:
        """Yield the name and the inventory of each checkpoint that has one and can be opened."""
        unwritten = self.unwritten.copy()
        names = {path.stem for path in self._files()} | unwritten.keys()
        for name in sorted(names):
            with suppress(Damaged, NewerFormat, FileNotFoundError):
                if name in unwritten:
                    provenance = unwritten[name].result()
                else:
                    provenance = Provenance.read(self._folder / f"{name}.safetensors")
                if provenance.inventory:
                    yield name, provenance.inventory

    def find(self, name: str) -> Path:
        path = self._path(name)
        if not path.exists():
            raise NotFound(f"there is no checkpoint named {name!r}")
        return path

    def path_for_new(self, name: str, limit: int) -> Path:
        """Return the path for a new checkpoint, or refuse a taken name or one too many."""
        path = self._path(name)
        if name in self.unwritten or path.exists():
            raise AlreadyExists(f"there is already a checkpoint named {name!r}")
        if len(self._files()) >= limit:
            raise LimitExceeded(f"a model may have {limit} named checkpoints; delete one first")
        return path

    def adopt(self, name: str, file: Path, limit: int) -> CheckpointInfo:
        """Move in a file from elsewhere on the same disk."""
        path = self.path_for_new(name, limit)
        sync(file)
        file.rename(path)
        sync(self._folder)
        return read_info(path)

    def delete(self, name: str) -> None:
        self.find(name).unlink()
        sync(self._folder)

    def _path(self, name: str) -> Path:
        return self._folder / f"{check_name('checkpoint', name)}.safetensors"

    def _files(self) -> list[Path]:
        return list(self._folder.glob("*.safetensors"))


def _describe(path: Path) -> CheckpointInfo:
    try:
        return read_info(path)
    except (Damaged, NewerFormat):
        # It must still be listed: its owner needs the name to delete it.
        return CheckpointInfo(path.stem, 0, path.stat().st_size, path.stat().st_mtime)
