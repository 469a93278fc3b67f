"""One model's files.

log.sqlite                       the log, the producers and the waiting inputs
automatic/POSITION.safetensors   the state after that log entry; the latest two are kept
restored/POSITION.safetensors    the state that the Restore entry at that position loads
named/NAME.safetensors           the user's checkpoints
"""

import shutil
from pathlib import Path

from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.database import Database
from sedem_stream.store.files import atomically
from sedem_stream.store.log import Log
from sedem_stream.store.named_checkpoints import NamedCheckpoints
from sedem_stream.store.producers import Producers


class ModelFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name
        self.database = Database(path / "log.sqlite")
        self.log = Log(self.database)
        self.producers = Producers(self.database)
        self.named = NamedCheckpoints(path / "named")

    def create(self) -> None:
        self.add_missing_folders()
        self.database.create()

    def add_missing_folders(self) -> None:
        """Some ways of copying a folder drop the empty ones inside it."""
        for part in ("automatic", "restored", "named"):
            (self.path / part).mkdir(parents=True, exist_ok=True)

    def automatic_positions(self) -> list[int]:
        """Newest first."""
        return self._positions("automatic")

    def automatic(self, position: int) -> Path:
        return self._file("automatic", position)

    def restored(self, position: int) -> Path:
        return self._file("restored", position)

    def keep_for_restore(self, source: Path, position: int) -> None:
        """Copy a checkpoint, so that replay does not depend on a file that the user may delete."""
        with atomically(self.restored(position)) as draft:
            shutil.copyfile(source, draft)

    def save_automatic(self, checkpoint: Checkpoint, position: int) -> None:
        """Write a checkpoint, then drop what neither it nor the one before it needs."""
        checkpoint.write(self.automatic(position))
        earlier = [other for other in self.automatic_positions() if other < position]
        if not earlier:
            return
        fallback, *obsolete = earlier
        self.log.trim(fallback)
        for other in obsolete:
            self.automatic(other).unlink()
        for other in self._positions("restored"):
            if other <= fallback:
                self.restored(other).unlink()

    def set_aside(self, position: int) -> Path:
        """Keep the latest damaged checkpoint for inspection, where recovery does not look."""
        return self.automatic(position).replace(self.path / "damaged.safetensors")

    def _file(self, part: str, position: int) -> Path:
        return self.path / part / f"{position:012}.safetensors"

    def _positions(self, part: str) -> list[int]:
        files = (self.path / part).glob("[0-9]" * 12 + ".safetensors")
        return sorted((int(file.stem) for file in files), reverse=True)
