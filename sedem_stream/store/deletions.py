"""When models were deleted, so that a publisher can tell a deletion from an older backup."""

import time
from pathlib import Path

from sedem_stream.store.files import sync


class Deletions:
    """Each is an empty file, `NAME@NANOSECONDS`, which outlives the model's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def record(self, name: str) -> None:
        self._folder.mkdir(exist_ok=True)
        (self._folder / f"{name}@{time.time_ns()}").touch()
        sync(self._folder)
        sync(self._folder.parent)

    def since(self, moment: float) -> set[str]:
        return {name for name, at in self._all().values() if at >= moment}

    def drop_before(self, moment: float) -> None:
        for file, (_, at) in self._all().items():
            if at < moment:
                file.unlink()

    def _all(self) -> dict[Path, tuple[str, float]]:
        files = self._folder.iterdir() if self._folder.exists() else ()
        parts = {file: file.name.partition("@") for file in files}
        return {
            file: (name, int(at) / 1e9) for file, (name, _, at) in parts.items() if at.isdigit()
        }
