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

_CHECKPOINT_NAME = re.compile(r"(\d{12})(-[0-9a-f]+)?\.safetensors")
_LOG_FILE = "log.sqlite"
_CHECKPOINT_FOLDERS = ("automatic", "restored")
_SET_ASIDE_FILES = ("damaged.safetensors", "foreign.safetensors", "foreign.wal")


class ModelFolder(ModelStore):
    def __init__(self, path: Path, *, is_draft: bool = False) -> None:
        super().__init__(Database(path / _LOG_FILE, self._move_in_rebuilt, is_draft=is_draft))
        self.path = path
        self.name = path.name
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
        """Make any missing subfolder, since some ways of copying a folder drop the empty ones."""
        for subfolder in (*_CHECKPOINT_FOLDERS, "named"):
            (self.path / subfolder).mkdir(parents=True, exist_ok=True)

    def automatic_positions(self) -> list[int]:
        return [at for at, file in self._files("automatic") if file == self.automatic(at)]

    def foreign_checkpoints(self) -> list[Path]:
        """List the automatic checkpoints that this log does not lead to, newest first."""
        return [file for at, file in self._files("automatic") if file != self.automatic(at)]

    def automatic(self, position: int) -> Path:
        """Return the path of the automatic checkpoint at a position."""
        return self._file("automatic", position)

    def restored(self, position: int) -> Path:
        """Return the path of the checkpoint that the Restore at a position loads."""
        return self._file("restored", position)

    def keep_for_restore(self, source: Path, position: int) -> None:
        """Copy a checkpoint, so that replay does not depend on a file that the user may delete."""
        with atomically(self.restored(position)) as draft:
            shutil.copyfile(source, draft)

    def save_restore_state(self, learner: Learner, position: int) -> None:
        Checkpoint.of(learner).write(self.restored(position))

    def load_state(self, position: int, device: torch.device) -> Learner:
        path = self.automatic(position)
        if not path.exists():
            path = self.restored(position)
        return Checkpoint.read(path).restore(device)

    def share_states(self, source: Self, positions: range) -> None:
        for subfolder in _CHECKPOINT_FOLDERS:
            for position, file in source._files(subfolder):
                if position in positions and file.name == self._file(subfolder, position).name:
                    # The source may delete a checkpoint that it no longer needs meanwhile.
                    with suppress(FileNotFoundError):
                        _link_or_copy(file, self._file(subfolder, position))
            sync(self.path / subfolder)

    def inventories(self) -> Iterable[tuple[str, Inventory]]:
        return self.named.inventories()

    def save_automatic(self, checkpoint: Checkpoint, position: int) -> None:
        # Prune before writing too, since files that a crash left may take up the needed room.
        with suppress(StorageFailure):
            self._prune()
        self.history.sealer.note_checkpoint(position)
        checkpoint.write(self.automatic(position))
        self._prune()

    def draft(self) -> "ModelFolder":
        """Return a temporary folder for a rebuild, which must end with `discard` or `replace`."""
        # Room is checked first, since filling the disk would make the live model's writes fail.
        size = (self.path / _LOG_FILE).stat().st_size
        if self.history.state.capacity and shutil.disk_usage(self.path).free < size:
            raise StorageFailure(
                f"the disk has no room for a second log of {math.ceil(size / 2**20)} MiB (free "
                f"that much, or give up the history with `sedem model history {self.name} 0`, "
                "which finishes the edits without one)"
            )
        return ModelFolder(staging_path(self.path), is_draft=True)

    def emptied(self) -> "ModelFolder":
        """Make this draft a new, empty model folder, and return it."""
        self.database.disconnect()
        shutil.rmtree(self.path, ignore_errors=True)
        self.create()
        return self

    def discard(self) -> None:
        self.database.close()
        shutil.rmtree(self.path, ignore_errors=True)

    def replace(self, folder: "ModelFolder") -> None:
        """Give `folder` this draft's log and checkpoints. One atomic rename commits the swap."""
        self.database.close()
        # SQLite keeps quiet if a full disk stops it from moving the WAL into the file.
        if wal.path_of(self.path / _LOG_FILE).exists():
            raise StorageFailure("the disk refused the rebuilt log")
        sync(self.path / _LOG_FILE)
        if folder.history.state.is_erasing:
            (self.path / "erasing").touch()
        sync(self.path)
        with folder.database.lock:
            folder.database.disconnect()
            folder.log.fork()
            self.path.rename(folder.path / "rebuilt")
            sync(folder.path)
            folder._move_in_rebuilt()

    def set_aside(self, checkpoint: Path, reason: str) -> Path:
        """Move a checkpoint to where recovery does not look. One is kept for each `reason`."""
        return checkpoint.replace(self.path / f"{reason}.safetensors")

    def _prune(self) -> None:
        """Delete the checkpoints and the log entries that are no longer needed."""
        positions = self.automatic_positions()
        if len(positions) < 2:
            return
        # The lock keeps a rebuild from choosing a checkpoint that is about to be deleted.
        with self.database.lock:
            needed, trim_through = self.history.sealer.retain(positions)
            # Files go first: that needs no room on the disk, and trimming does.
            for position in set(positions) - needed:
                self.automatic(position).unlink()
        second_latest = positions[1]
        for position, file in self._files("restored"):
            is_obsolete = position <= second_latest and position != self.history.state.base
            if is_obsolete or file != self.restored(position):
                file.unlink()
        self.log.trim(trim_through)

    def _move_in_rebuilt(self) -> None:
        """Move a finished rebuild's files into place.

        It can run again after a crash at any point.
        """
        rebuilt = self.path / "rebuilt"
        if not rebuilt.exists():
            return
        if (rebuilt / _LOG_FILE).exists():
            wal.path_of(self.path / _LOG_FILE).unlink(missing_ok=True)
            sync(self.path)
            (rebuilt / _LOG_FILE).replace(self.path / _LOG_FILE)
        for subfolder in _CHECKPOINT_FOLDERS:
            if (rebuilt / subfolder).exists():
                with suppress(FileNotFoundError):
                    shutil.rmtree(self.path / subfolder)
                (rebuilt / subfolder).rename(self.path / subfolder)
        if (rebuilt / "erasing").exists():
            # These files may hold the samples that the rebuild has erased.
            for name in _SET_ASIDE_FILES:
                (self.path / name).unlink(missing_ok=True)
        sync(self.path)
        shutil.rmtree(rebuilt)
        sync(self.path)

    def _file(self, subfolder: str, position: int) -> Path:
        branch = self.log.point(position).branch
        suffix = f"-{branch}" if branch else ""
        return self.path / subfolder / f"{position:012}{suffix}.safetensors"

    def _files(self, subfolder: str) -> list[tuple[int, Path]]:
        """List a subfolder's checkpoints with their positions, newest first."""
        files = []
        # `glob` would take a folder that cannot be read for an empty one.
        for file in (self.path / subfolder).iterdir():
            if match := _CHECKPOINT_NAME.fullmatch(file.name):
                files.append((int(match[1]), file))
        return sorted(files, reverse=True)


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # Some file systems have no hard links.
        shutil.copyfile(source, target)
        sync(target)
