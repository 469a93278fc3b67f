"""One model's files.

log.sqlite                              the log and its index, the producers and the waiting inputs
automatic/POSITION-BRANCH.safetensors   the state after that log entry: the latest two, and
                                        those that a history or a rebuild may begin from
restored/POSITION-BRANCH.safetensors    the state that the Restore entry at that position loads
named/NAME.safetensors                  the user's checkpoints
rebuilt/                                for a moment, what is about to replace the first three

A file whose position and branch are not the log's is foreign, and is never loaded.
"""

import math
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

import torch

from sedem_stream.learner import Learner
from sedem_stream.store import wal
from sedem_stream.store.changes import Restore, Start
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.database import Database
from sedem_stream.store.errors import StorageFailure
from sedem_stream.store.files import atomically, staging_path, sync
from sedem_stream.store.history.inventory import Inventory
from sedem_stream.store.model_store import ModelStore
from sedem_stream.store.named_checkpoints import NamedCheckpoints

_NUMBERED = re.compile(r"(\d{12})(-[0-9a-f]+)?\.safetensors")
_LOG, _PARTS = "log.sqlite", ("automatic", "restored")
_SET_ASIDE = ("damaged.safetensors", "foreign.safetensors", "foreign.wal")


class ModelFolder(ModelStore):
    def __init__(self, path: Path, *, is_draft: bool = False) -> None:
        super().__init__(Database(path / _LOG, self._settle, is_draft=is_draft))
        self.path, self.name = path, path.name
        self.named = NamedCheckpoints(path / "named")

    def create(self) -> None:
        self.add_missing_folders()
        self.database.create()

    def begin(self, first: Start | Restore, history_bytes: int, samples_seen: int = 0) -> None:
        """Give a new model the first entry of its log."""
        with self.database.transaction():
            self.log.append([first])
            if history_bytes:
                self.history.begin(history_bytes, samples_seen)

    def add_missing_folders(self) -> None:
        """Some ways of copying a folder drop the empty ones inside it."""
        for part in (*_PARTS, "named"):
            (self.path / part).mkdir(parents=True, exist_ok=True)

    def automatic_positions(self) -> list[int]:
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

    def keep_state(self, learner: Learner, position: int) -> None:
        Checkpoint.of(learner).write(self.restored(position))

    def state_at(self, position: int, device: torch.device) -> Learner:
        path = self.automatic(position)
        return Checkpoint.read(path if path.exists() else self.restored(position)).restore(device)

    def share_states(self, source: Self, positions: range) -> None:
        for part in _PARTS:
            for position, file in source._files(part):
                if position in positions and file.name == self._file(part, position).name:
                    # One that the source has no more need of may go meanwhile.
                    with suppress(FileNotFoundError):
                        _link_or_copy(file, self._file(part, position))
            sync(self.path / part)

    def inventories(self) -> Iterable[tuple[str, Inventory]]:
        return self.named.inventories()

    def save_automatic(self, checkpoint: Checkpoint, position: int) -> None:
        # First as well, since what a kill or a full disk left may be in the way.
        with suppress(StorageFailure):
            self._prune()
        self.history.mark(position)
        checkpoint.write(self.automatic(position))
        self._prune()

    def draft(self) -> "ModelFolder":
        """For a rebuild, which must `discard` it or have it `replace` this folder."""
        # Finding out by filling the disk would make the live model's writes fail.
        size = (self.path / _LOG).stat().st_size
        if self.history.state.capacity and shutil.disk_usage(self.path).free < size:
            raise StorageFailure(
                f"the disk has no room for a second log of {math.ceil(size / 2**20)} MiB (free "
                f"that much, or give up the history with `sedem model history {self.name} 0`, "
                "which finishes the edits without one)"
            )
        return ModelFolder(staging_path(self.path), is_draft=True)

    def emptied(self) -> "ModelFolder":
        self.database.disconnect()
        shutil.rmtree(self.path, ignore_errors=True)
        self.create()
        return self

    def discard(self) -> None:
        self.database.close()
        shutil.rmtree(self.path, ignore_errors=True)

    def replace(self, folder: "ModelFolder") -> None:
        """Give `folder` this draft's log and checkpoints. One rename decides it."""
        self.database.close()
        # SQLite keeps quiet if a full disk stops it from moving the WAL into the file.
        if wal.path_of(self.path / _LOG).exists():
            raise StorageFailure("the disk refused the rebuilt log")
        sync(self.path / _LOG)
        if folder.history.state.is_erasing:
            (self.path / "erasing").touch()
        sync(self.path)
        with folder.database.lock:
            folder.database.disconnect()
            folder.log.fork()
            self.path.rename(folder.path / "rebuilt")
            sync(folder.path)
            folder._settle()

    def set_aside(self, checkpoint: Path, reason: str) -> Path:
        """Keep the last checkpoint that had this fault, where recovery does not look."""
        return checkpoint.replace(self.path / f"{reason}.safetensors")

    def _prune(self) -> None:
        if len(positions := self.automatic_positions()) < 2:
            return
        # Under the lock, so that a rebuild cannot choose to start from one that is about to go.
        with self.database.lock:
            needed, trimmed = self.history.retain(positions)
            # Files go first: that needs no room on the disk, and trimming does.
            for position in set(positions) - needed:
                self.automatic(position).unlink()
        for position, file in self._files("restored"):
            is_obsolete = position <= positions[1] and position != self.history.state.base
            if is_obsolete or file != self.restored(position):
                file.unlink()
        self.log.trim(trimmed)

    def _settle(self) -> None:
        """Move in a rebuild's files. After a kill at any point, it can run again."""
        if not (rebuilt := self.path / "rebuilt").exists():
            return
        if (rebuilt / _LOG).exists():
            wal.path_of(self.path / _LOG).unlink(missing_ok=True)
            sync(self.path)
            (rebuilt / _LOG).replace(self.path / _LOG)
        for part in _PARTS:
            if (rebuilt / part).exists():
                with suppress(FileNotFoundError):
                    shutil.rmtree(self.path / part)
                (rebuilt / part).rename(self.path / part)
        for name in _SET_ASIDE if (rebuilt / "erasing").exists() else ():
            (self.path / name).unlink(missing_ok=True)
        sync(self.path)
        shutil.rmtree(rebuilt)
        sync(self.path)

    def _file(self, part: str, position: int) -> Path:
        branch = self.log.point(position).branch
        return self.path / part / f"{position:012}{branch and '-'}{branch}.safetensors"

    def _files(self, part: str) -> list[tuple[int, Path]]:
        # Not `glob`, to which a folder that cannot be read may look empty.
        matches = ((_NUMBERED.fullmatch(file.name), file) for file in (self.path / part).iterdir())
        return sorted(((int(match[1]), file) for match, file in matches if match), reverse=True)


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # Some file systems have no hard links.
        shutil.copyfile(source, target)
        sync(target)
