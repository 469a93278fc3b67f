"""The background work of a daemon's models that are out of memory.

An erasure must be finished, and a waiting input must expire, whether or not anybody calls.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from sedem_stream.errors import Refusal
from sedem_stream.runtime.hosting.model import LiveModel
from sedem_stream.runtime.hosting.residency import worth_warming
from sedem_stream.runtime.writing.rebuilder import RETRY_SECONDS

POLL_SECONDS = 1.0
# This is half of the pool that rebuilds, so that the rebuilds of models in use need not wait.
MODELS_AT_ONCE = 4


async def survey(models: Iterable[LiveModel]) -> None:
    """Read each model's stored summary, if that has not been done, so that it can be listed."""
    for model in models:
        if not model.is_surveyed:
            with suppress(Refusal):  # It has been deleted meanwhile.
                await model.survey()


async def maintain_unloaded(models: Callable[[], list[LiveModel]]) -> None:
    """Finish the due rebuilds and expire the old inputs of unloaded models, until cancelled."""
    await survey(models())
    slots = asyncio.Semaphore(MODELS_AT_ONCE)
    attended = set[LiveModel]()

    async def attend(model: LiveModel) -> None:
        async with slots:
            with suppress(Refusal, MemoryError):  # It has been logged, and is tried again.
                await model.survey()
                if model.owes_rebuild:
                    await model.until_exact()
        # The pause is needed since inputs may expire one by one, and a rebuild may keep failing.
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
            await asyncio.sleep(POLL_SECONDS)
