"""One model's files.

log.sqlite                              the log, the producers and the waiting inputs
automatic/POSITION-BRANCH.safetensors   the state after that log entry; the latest two are kept
restored/POSITION-BRANCH.safetensors    the state that the Restore entry at that position loads
named/NAME.safetensors                  the user's checkpoints

A file whose position and branch are not the log's is foreign, and is never loaded.
"""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.database import Database
from sedem_stream.store.errors import StorageFailure
from sedem_stream.store.files import atomically
from sedem_stream.store.log import Log
from sedem_stream.store.named_checkpoints import NamedCheckpoints
from sedem_stream.store.producers import Producers

_NUMBERED = re.compile(r"(\d{12})(-[0-9a-f]+)?\.safetensors")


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
        """Of this log's own checkpoints, newest first."""
        return [at for at, file in self._files("automatic") if file == self.automatic(at)]

    def foreign_checkpoints(self) -> list[Path]:
        """The automatic ones of another history, newest first."""
        return [file for at, file in self._files("automatic") if file != self.automatic(at)]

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
        # First as well, since what a kill or a full disk left may be in the way.
        with suppress(StorageFailure):
            self._prune()
        checkpoint.write(self.automatic(position))
        self._prune()

    def set_aside(self, checkpoint: Path, reason: str) -> Path:
        """Keep the last checkpoint that had this fault, where recovery does not look."""
        return checkpoint.replace(self.path / f"{reason}.safetensors")

    def _prune(self) -> None:
        if len(positions := self.automatic_positions()) < 2:
            return
        _, fallback, *obsolete = positions
        # Files go first: that needs no room on the disk, and trimming does.
        for position in obsolete:
            self.automatic(position).unlink()
        for position, file in self._files("restored"):
            if position <= fallback or file != self.restored(position):
                file.unlink()
        self.log.trim(fallback)

    def _file(self, part: str, position: int) -> Path:
        branch = self.log.point(position).branch
        return self.path / part / f"{position:012}{branch and '-'}{branch}.safetensors"

    def _files(self, part: str) -> list[tuple[int, Path]]:
        # Not `glob`, to which a folder that cannot be read may look empty.
        matches = ((_NUMBERED.fullmatch(file.name), file) for file in (self.path / part).iterdir())
        return sorted(((int(match[1]), file) for match, file in matches if match), reverse=True)
