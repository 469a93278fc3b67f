"""What a writer owes its models while they are out of memory.

An erasure must be finished, and a waiting input must expire, whether or not anybody calls.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from sedem_stream.errors import Refusal
from sedem_stream.runtime.model import LiveModel
from sedem_stream.runtime.rebuilder import RETRY_SECONDS
from sedem_stream.runtime.residency import worth_warming

LOOK_SECONDS = 1.0
# Half of the pool that rebuilds, so that the rebuilds of models in use need not wait.
MODELS_AT_ONCE = 4


async def survey(models: Iterable[LiveModel]) -> None:
    """Make sure that each model can be listed."""
    for model in models:
        if not model.is_surveyed:
            with suppress(Refusal):  # It has been deleted meanwhile.
                await model.survey()


async def keep_up(models: Callable[[], list[LiveModel]]) -> None:
    """Run until this is cancelled."""
    await survey(models())
    slots, attended = asyncio.Semaphore(MODELS_AT_ONCE), set[LiveModel]()

    async def attend(model: LiveModel) -> None:
        async with slots:
            with suppress(Refusal, MemoryError):  # The log has it, and it is tried again.
                await model.survey()
                if model.owes_rebuild:
                    await model.until_exact()
        # Inputs may expire one by one, and a rebuild may fail each time.
        await asyncio.sleep(RETRY_SECONDS)
        attended.remove(model)

    async with asyncio.TaskGroup() as tasks:
        for model in worth_warming(models()):
            tasks.create_task(model.warm())
        while True:
            for model in models():
                is_due = model.owes_rebuild or time.time() >= model.waiting.expires_at
                if is_due and not model.is_loaded and model not in attended:
                    attended.add(model)
                    tasks.create_task(attend(model))
            await asyncio.sleep(LOOK_SECONDS)
