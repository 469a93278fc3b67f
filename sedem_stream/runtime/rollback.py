"""Returning a model to a named checkpoint."""

from functools import partial

import torch

from sedem_stream.errors import NotReady
from sedem_stream.learner import Learner
from sedem_stream.runtime.commit import PendingCommit
from sedem_stream.runtime.requests import Rollback
from sedem_stream.store.changes import Restore
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.files import disk_errors
from sedem_stream.store.model_folder import ModelFolder
from sedem_stream.store.provenance import Provenance


def roll_back(
    rollback: Rollback, folder: ModelFolder, pending: PendingCommit, device: torch.device
) -> Learner:
    """The checkpoint's learner, which is the model's once `pending` is committed."""
    source, position = folder.named.find(rollback.name), folder.log.head() + 1
    with disk_errors():
        inventory = Provenance.read(source).inventory
        if (erased := folder.history.erased_from(inventory)) and not rollback.force:
            raise NotReady(
                f"checkpoint {rollback.name!r} holds samples that have been deleted or replaced "
                f"since ({erased:,}); force the rollback to go ahead"
            )
        folder.keep_for_restore(source, position)
        learner = Checkpoint.read(source).restore(device)
    pending.changes.append(Restore(position))
    pending.effects.append(partial(folder.history.rewind, inventory, learner.samples_seen))
    pending.is_closed = True
    return learner
