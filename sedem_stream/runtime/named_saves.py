"""Named checkpoints, on their way from the writer to the disk."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace

import structlog

from sedem_client import CheckpointInfo
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.threads import SAVING, Lane
from sedem_stream.store.checkpoint import Checkpoint, read_info
from sedem_stream.store.files import disk_errors
from sedem_stream.store.model_folder import ModelFolder
from sedem_stream.store.provenance import Provenance

log = structlog.get_logger()


class NamedSaves:
    """The writer copies the state; another thread lists the history's samples, and writes."""

    def __init__(self, folder: ModelFolder, limits: Limits) -> None:
        self._folder, self._limit = folder, limits.max_checkpoints
        self._lane = Lane(SAVING)

    @property
    def is_busy(self) -> bool:
        """No rebuild may replace the history meanwhile."""
        return bool(self._folder.named.unwritten)

    def begin(self, name: str, capture: Callable[[], Checkpoint]) -> Future[CheckpointInfo]:
        """From now on, a delete reports the checkpoint. It is written even if its caller leaves."""
        folder, unwritten = self._folder, self._folder.named.unwritten
        path, checkpoint = folder.named.vacancy(name, self._limit), capture()
        offsets, inventory = folder.offsets.all(), folder.history.take_inventory()
        marks = {"marks": folder.marks.attachment()}
        provenance = unwritten[name] = self._lane.submit(lambda: Provenance(inventory(), offsets))

        def save() -> CheckpointInfo:
            try:
                with disk_errors():
                    attachments = provenance.result().attachments() | marks
                    replace(checkpoint, attachments=attachments).write(path)
                    info = read_info(path)
                log.info("checkpoint", model=folder.name, name=name, samples=info.samples_seen)
                return info
            finally:
                del unwritten[name]

        return self._lane.submit(save)

    def wait(self) -> None:
        if self._lane.is_busy:
            self._lane.submit(lambda: None).result()
