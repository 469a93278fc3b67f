"""A caller's checkpoint file: receiving it, trying it out, and starting a model from it."""

from collections.abc import AsyncIterable
from functools import partial
from pathlib import Path

import torch

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.runtime.concurrency.threads import in_thread
from sedem_stream.runtime.faults import diagnose
from sedem_stream.runtime.hosting.catalogue import Catalogue
from sedem_stream.runtime.limits import MIB
from sedem_stream.store.changes import Restore
from sedem_stream.store.checkpoint import Checkpoint, read_info
from sedem_stream.store.errors import Damaged
from sedem_stream.store.marks import read_marks
from sedem_stream.store.model_folder import ModelFolder
from sedem_stream.store.provenance import Provenance


async def receive(chunks: AsyncIterable[bytes], path: Path, limit_mib: int) -> None:
    """Write an upload to a file, and refuse it once it passes the limit."""
    with path.open("wb") as file:
        async for chunk in chunks:
            if file.tell() + len(chunk) > limit_mib * MIB:
                raise LimitExceeded(f"the checkpoint is larger than the limit of {limit_mib} MiB")
            await in_thread(partial(file.write, chunk))


def check_importable(file: Path, catalogue: Catalogue, device: torch.device) -> None:
    """Refuse a file that holds no model that this daemon may open."""
    try:
        checkpoint = Checkpoint.read(file)
        Provenance.read(file)
        read_marks(file)
    except Damaged as error:
        raise InvalidInput(str(error)) from None
    for stem in checkpoint.state.stems():
        catalogue.require_stem(stem)
    try:
        checkpoint.restore(device).snapshot()
    except Exception as error:
        if diagnose(error):
            raise
        raise InvalidInput("the checkpoint does not hold a model that can be opened") from error


def start_from(file: Path, folder: ModelFolder, history_bytes: int) -> None:
    """Fill a new model's folder, so that the model is the one in the file."""
    folder.keep_for_restore(file, 1)
    folder.begin(Restore(1), history_bytes, read_info(file).samples_seen)
    provenance = Provenance.read(file)
    folder.offsets.record(provenance.offsets)
    folder.marks.restore(read_marks(file))
    if provenance.inventory and history_bytes:
        folder.history.skip_numbers(provenance.inventory.next_number)
