"""When models were deleted, so that a publisher can tell a deletion from an older backup."""

import time
from pathlib import Path

from sedem_stream.store.files import sync


class Deletions:
    """A folder with an empty file, `NAME@NANOSECONDS`, for each deletion of a model."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def record(self, name: str) -> None:
        self._folder.mkdir(exist_ok=True)
        (self._folder / f"{name}@{time.time_ns()}").touch()
        sync(self._folder)
        sync(self._folder.parent)

    def since(self, moment: float) -> set[str]:
        """Return the names of the models that were deleted at or after a Unix time."""
        return {name for _, name, deleted_at in self._records() if deleted_at >= moment}

    def drop_before(self, moment: float) -> None:
        for file, _, deleted_at in self._records():
            if deleted_at < moment:
                file.unlink()

    def _records(self) -> list[tuple[Path, str, float]]:
        """List each record's file, its model's name and its Unix time."""
        if not self._folder.exists():
            return []
        records = []
        for file in self._folder.iterdir():
            name, _, nanoseconds = file.name.partition("@")
            if nanoseconds.isdigit():
                records.append((file, name, int(nanoseconds) / 1e9))
        return records
