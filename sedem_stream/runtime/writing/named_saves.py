"""Writing named checkpoints without holding up the writer."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace

import structlog

from sedem_client import CheckpointInfo
from sedem_stream.runtime.concurrency.threads import SAVING, Lane
from sedem_stream.runtime.limits import Limits
from sedem_stream.store.checkpoint import Checkpoint, read_info
from sedem_stream.store.files import disk_errors
from sedem_stream.store.history.inventory import take_inventory
from sedem_stream.store.model_folder import ModelFolder
from sedem_stream.store.provenance import Provenance

log = structlog.get_logger()


class NamedSaves:
    """A model's named checkpoints. The writer copies the state; another thread saves it."""

    def __init__(self, folder: ModelFolder, limits: Limits) -> None:
        self._folder = folder
        self._limit = limits.max_checkpoints
        self._lane = Lane(SAVING)

    @property
    def is_busy(self) -> bool:
        """Whether a checkpoint is being written. No rebuild may replace the history meanwhile."""
        return bool(self._folder.named.unwritten)

    def begin(self, name: str, capture: Callable[[], Checkpoint]) -> Future[CheckpointInfo]:
        """Capture a checkpoint, which is then written even if its caller leaves.

        From now on, a delete of one of its samples reports the checkpoint.
        """
        folder = self._folder
        unwritten = folder.named.unwritten
        path = folder.named.path_for_new(name, self._limit)
        checkpoint = capture()
        offsets = folder.offsets.all()
        read_inventory = take_inventory(folder.history)
        marks = {"marks": folder.marks.attachment()}
        provenance = self._lane.submit(lambda: Provenance(read_inventory(), offsets))
        unwritten[name] = provenance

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
