"""From a model's folder to its learner: the latest sound checkpoint, then the log after it."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import structlog
import torch

from sedem_stream.learner import Learner
from sedem_stream.store.changes import Change, Learn, Restore, Start, apply
from sedem_stream.store.checkpoint import Checkpoint, read_info
from sedem_stream.store.errors import Damaged
from sedem_stream.store.model_folder import ModelFolder

log = structlog.get_logger()


@dataclass(frozen=True)
class Recovered:
    learner: Learner
    position: int
    """The last log entry that the learner has applied."""
    checkpoint: int
    """The position of the checkpoint that it began from; 0 for none."""


def recover(folder: ModelFolder, device: torch.device) -> Recovered:
    beginning = folder.log.last_beginning()
    learner, checkpoint, damaged, foreign = None, 0, [], folder.foreign_checkpoints()
    for position in folder.automatic_positions():
        if position < beginning:
            break
        if _is_miscounted(folder, position, beginning):
            foreign.append(folder.automatic(position))
            continue
        try:
            learner = Checkpoint.read(folder.automatic(position)).restore(device)
        except Damaged as error:
            log.error("damaged checkpoint", model=folder.name, cause=str(error))
            damaged.append(position)
        else:
            checkpoint = position
            break

    for change in folder.log.after(checkpoint or max(beginning - 1, 0), device):
        learner = _replay(change, learner, folder, device)
    if learner is None:
        raise Damaged("the model has neither a checkpoint nor a log")
    folder.history.upgrade(learner)

    for position in damaged:
        kept = folder.set_aside(folder.automatic(position), "damaged")
        log.warning("recovered from earlier state", model=folder.name, damaged_copy=str(kept))
    for file in sorted(foreign):
        log.error(
            "set aside a checkpoint that the log does not lead to, as after a restored backup",
            model=folder.name,
            checkpoint=file.name,
            kept=str(folder.set_aside(file, "foreign")),
        )
    return Recovered(learner, folder.log.head(), checkpoint)


def _is_miscounted(folder: ModelFolder, position: int, beginning: int) -> bool:
    """Version 1 named no branch, so only a count of samples can give a foreign checkpoint away."""
    if not beginning or folder.log.point(position).branch:
        return False
    with suppress(Damaged):
        samples = 0
        for change in islice(folder.log.after(beginning - 1), position - beginning + 1):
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
