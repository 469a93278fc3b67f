"""Loading a model from its folder: the latest sound checkpoint, and then the log after it."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import structlog
import torch

from sedem_stream.learner import Learner
from sedem_stream.store.changes import Change, Learn, Restore, Start, apply
from sedem_stream.store.checkpoint import Checkpoint, read_info
from sedem_stream.store.errors import Damaged
from sedem_stream.store.history.upgrade import upgrade_history
from sedem_stream.store.model_folder import ModelFolder

log = structlog.get_logger()


@dataclass(frozen=True)
class RecoveredModel:
    learner: Learner
    position: int
    """The last log entry that the learner has applied."""
    checkpoint_position: int
    """The position of the checkpoint that it began from, or 0 if there was none."""


def recover(folder: ModelFolder, device: torch.device) -> RecoveredModel:
    """Load a model's acknowledged state, and set aside any checkpoint that is unusable."""
    start = folder.log.latest_start_position()
    foreign = folder.foreign_checkpoints()
    damaged = []
    learner = None
    checkpoint_position = 0
    for position in folder.automatic_positions():
        if position < start:
            break
        path = folder.automatic(position)
        if _has_wrong_sample_count(folder, position, start):
            foreign.append(path)
            continue
        try:
            learner = Checkpoint.read(path).restore(device)
        except Damaged as error:
            log.error("damaged checkpoint", model=folder.name, cause=str(error))
            damaged.append(path)
        else:
            checkpoint_position = position
            break

    applied_through = checkpoint_position or max(start - 1, 0)
    for change in folder.log.after(applied_through, device):
        learner = _replay(change, learner, folder, device)
    if learner is None:
        raise Damaged("the model has neither a checkpoint nor a log")
    upgrade_history(folder.history, learner)

    # Files move only once the model has loaded without them.
    _set_aside(folder, damaged, foreign)
    return RecoveredModel(learner, folder.log.head(), checkpoint_position)


def _set_aside(folder: ModelFolder, damaged: list[Path], foreign: list[Path]) -> None:
    for file in damaged:
        kept = folder.set_aside(file, "damaged")
        log.warning("recovered from earlier state", model=folder.name, damaged_copy=str(kept))
    for file in sorted(foreign):
        kept = folder.set_aside(file, "foreign")
        log.error(
            "set aside a checkpoint that the log does not lead to, as after a restored backup",
            model=folder.name,
            checkpoint=file.name,
            kept=str(kept),
        )


def _has_wrong_sample_count(folder: ModelFolder, position: int, start: int) -> bool:
    """Detect a foreign checkpoint of format 1, which has no branch, by its count of samples."""
    if not start or folder.log.point(position).branch:
        return False
    with suppress(Damaged):
        samples = 0
        for change in islice(folder.log.after(start - 1), position - start + 1):
            if isinstance(change, Restore):
                samples = read_info(folder.restored(change.position)).samples_seen
            elif isinstance(change, Learn):
                samples += len(change.labels)
        return samples != read_info(folder.automatic(position)).samples_seen
    return False


def _replay(
    change: Change, learner: Learner | None, folder: ModelFolder, device: torch.device
) -> Learner:
    match change:
        case Start(settings, schema):
            return Learner(settings, device, schema)
        case Restore(position):
            learner = Checkpoint.read(folder.restored(position)).restore(device)
    assert learner is not None, "a log begins with a Start or a Restore"
    apply(change, learner)
    return learner
