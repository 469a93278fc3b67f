"""Which models are in memory: each comes at its first use, and the least recently used make room.

A writer's models and a replica's are kept alike. All of this runs on the event loop.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from itertools import islice
from typing import TypeVar

import structlog

from sedem_client.results import ModelInfo
from sedem_stream.errors import Refusal
from sedem_stream.runtime.footprint import footprint
from sedem_stream.runtime.limits import MIB, Limits
from sedem_stream.runtime.threads import in_thread
from sedem_stream.store.summary import Summary

log = structlog.get_logger()

Model = TypeVar("Model", bound="Resident")

# Half of the pool that loads, so that a burst of cold calls leaves threads for the warm models.
LOADS_AT_ONCE = 8
# Models grow as they are used. A small one takes a millisecond to measure, so this costs under 2%.
REVIEW_SECONDS, MEASURED_PER_REVIEW = 1.0, 16
# So many sets of encoders are loaded ahead of need. The presets choose among fewer.
MOST_WARMED = 4


class Resident(ABC):
    """A model, whether or not it is in memory. One that failed to load counts as loaded."""

    def __init__(self, name: str, residency: "Residency") -> None:
        self.name = name
        self.is_loaded = False
        self.size = 0
        """In bytes, as last measured."""
        self.used_at = 0.0
        self._residency = residency
        self._users = 0
        self._moving = asyncio.Lock()
        """Held while the model comes into memory or leaves it."""
        self._arrival: asyncio.Task[None] | None = None

    @property
    def is_in_use(self) -> bool:
        return self._users > 0

    @property
    def is_idle(self) -> bool:
        """Whether it may be chosen to make room."""
        return not self.is_in_use

    @property
    @abstractmethod
    def summary(self) -> Summary | None: ...

    @asynccontextmanager
    async def in_memory(self) -> AsyncIterator[None]:
        """Load the model if need be, and keep it for the length of the block."""
        self._users += 1
        try:
            while not self.is_loaded:
                if self._arrival is None or self._arrival.done():
                    self._arrival = asyncio.create_task(self._arrive())
                # Other callers may be waiting for it too.
                await asyncio.shield(self._arrival)
            yield
        finally:
            self._users -= 1
            self.used_at = time.monotonic()
            self._residency.note_use(self)

    async def warm(self) -> None:
        """Load the model ahead of need. A failure is left for its calls to report."""
        with suppress(Refusal):
            async with self.in_memory():
                pass

    async def evict(self) -> None:
        """Take the model out of memory, unless a caller is using it."""
        if self.is_in_use or not self.is_loaded:
            return
        self._leave()
        self._residency.evictions += 1
        # A model that is being closed refuses, and frees itself.
        with suppress(Refusal):
            async with self._moving:
                await self._unload()
            log.info("model unloaded", model=self.name)

    async def measure(self) -> None:
        # A lack of memory is no reason to stop keeping to the budget.
        with suppress(MemoryError):
            self.size = await in_thread(lambda: footprint(self._contents()))

    async def _arrive(self) -> None:
        async with self._residency.admitting(), self._moving:
            if not self._users:  # They have all given up.
                return
            await self._load()
            await self.measure()
            self.is_loaded = True
            self._residency.add(self)

    def _info(self, error: str | None, version: int | None) -> ModelInfo:
        summary = self.summary
        return ModelInfo(
            self.name,
            stem=summary.stem if summary else "",
            samples_seen=summary.samples_seen if summary else 0,
            error=error,
            snapshot_version=version,
            samples_held=summary.samples_held if summary else 0,
            loaded=self.is_loaded,
        )

    def _leave(self) -> None:
        self.is_loaded = False
        self._residency.remove(self)

    @abstractmethod
    async def _load(self) -> None: ...

    @abstractmethod
    async def _unload(self) -> None: ...

    @abstractmethod
    def _contents(self) -> list[object]:
        """Return the objects that hold the model's memory. Any thread may ask."""


class Residency:
    """The budget gives way to the models that are in use, and to the one that was used last."""

    def __init__(self, limits: Limits) -> None:
        self.loads = self.evictions = 0
        self._limits = limits
        self._loaded: OrderedDict[Resident, None] = OrderedDict()
        """The least recently used comes first."""
        self._unmeasured: dict[Resident, None] = {}
        """Those that have been used since they were measured, the longest ago first."""
        self._slots = asyncio.Semaphore(LOADS_AT_ONCE)
        self._evicting: set[asyncio.Task[None]] = set()

    def add(self, model: Resident) -> None:
        self._loaded[model] = None
        self.loads += 1

    def remove(self, model: Resident) -> None:
        self._loaded.pop(model, None)
        self._unmeasured.pop(model, None)

    def note_use(self, model: Resident) -> None:
        if model.is_loaded:
            self._loaded.move_to_end(model)
            self._unmeasured[model] = None

    @asynccontextmanager
    async def admitting(self) -> AsyncIterator[None]:
        """Wait for a turn to load a model.

        The turn ends once room has been made. So the model's callers do not wait for another to be
        saved, and yet loading cannot outrun evicting.
        """
        await self._slots.acquire()
        try:
            yield
        finally:
            task = asyncio.create_task(self.make_room())
            self._evicting.add(task)
            task.add_done_callback(self._evicting.discard)
            task.add_done_callback(lambda _: self._slots.release())

    async def make_room(self) -> None:
        while self._is_over_budget():
            all_but_latest = islice(self._loaded, len(self._loaded) - 1)
            victim = next((model for model in all_but_latest if model.is_idle), None)
            if victim is None:
                return
            await victim.evict()

    async def review(self) -> None:
        """Keep to the budget as models grow and fall idle, until this is cancelled."""
        while True:
            await asyncio.sleep(REVIEW_SECONDS)
            for model in list(islice(self._unmeasured, MEASURED_PER_REVIEW)):
                self._unmeasured.pop(model, None)
                await model.measure()
            await self.make_room()

    def _is_over_budget(self) -> bool:
        if len(self._loaded) > self._limits.max_loaded_models:
            return True
        return sum(model.size for model in self._loaded) > self._limits.max_loaded_mib * MIB


def worth_warming(models: Iterable[Model]) -> list[Model]:
    """Choose the latest written model for each set of encoders.

    An encoder takes seconds to load, which the first caller of a cold model should not wait for.
    """
    summaries = {model: model.summary for model in models if model.summary}
    chosen: dict[str, Model] = {}
    for model in sorted(summaries, key=lambda each: -summaries[each].written_at):
        chosen.setdefault(summaries[model].encoders, model)
    return list(chosen.values())[:MOST_WARMED]
