"""Which models are in memory: each loads at its first use, and the least recently used make room.

A writer's models and a replica's are kept alike. All of this runs on the event loop.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from itertools import islice
from typing import TypeVar

import structlog

from sedem_client.results import ModelInfo
from sedem_stream.errors import Refusal
from sedem_stream.runtime.concurrency.threads import in_thread
from sedem_stream.runtime.hosting.footprint import footprint
from sedem_stream.runtime.limits import MIB, Limits
from sedem_stream.store.summary import ModelSummary

log = structlog.get_logger()

Model = TypeVar("Model", bound="Resident")

# Half of the pool that loads, so that a burst of cold calls leaves threads for the warm models.
LOADS_AT_ONCE = 8
# Models grow as they are used, so some are measured again at each review. A small one takes a
# millisecond to measure, so this costs under 2% of a core.
REVIEW_SECONDS = 1.0
MEASURED_PER_REVIEW = 16
# This many sets of encoders are loaded ahead of need. The presets choose among fewer.
MAX_WARMED_MODELS = 4


class Resident(ABC):
    """A model, whether or not it is in memory. One that failed to load counts as loaded."""

    def __init__(self, name: str, residency: "Residency") -> None:
        self.name = name
        self.is_loaded = False
        self.size = 0
        """The bytes that it took in memory when it was last measured."""
        self.used_at = 0.0
        self._residency = residency
        self._users = 0
        self._moving = asyncio.Lock()
        """This is held while the model comes into memory or leaves it."""
        self._loading: asyncio.Task[None] | None = None

    @property
    def is_in_use(self) -> bool:
        return self._users > 0

    @property
    def is_idle(self) -> bool:
        """Say whether it may be evicted to make room."""
        return not self.is_in_use

    @property
    @abstractmethod
    def summary(self) -> ModelSummary | None: ...

    def in_memory(self) -> AbstractAsyncContextManager[None]:
        """Load the model if need be, and keep it for the length of an `async with` block."""
        # Every call enters this, so it is the model itself, and no generator that is made anew.
        return self

    async def __aenter__(self) -> None:
        self._users += 1
        try:
            while not self.is_loaded:
                if self._loading is None or self._loading.done():
                    self._loading = asyncio.create_task(self._load_in_turn())
                # Other callers may be waiting for it too.
                await asyncio.shield(self._loading)
        except BaseException:
            await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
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
        self._mark_unloaded()
        self._residency.evictions += 1
        # A model that is being closed refuses, and frees itself.
        with suppress(Refusal):
            async with self._moving:
                await self._unload()
            log.info("model unloaded", model=self.name)

    async def measure(self) -> None:
        """Bring `size` up to date."""
        # A lack of memory is no reason to stop keeping to the budget.
        with suppress(MemoryError):
            self.size = await in_thread(lambda: footprint(self._contents()))

    async def _load_in_turn(self) -> None:
        async with self._residency.admitting(), self._moving:
            if not self._users:  # Its callers have all given up.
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

    def _mark_unloaded(self) -> None:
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
    """The loaded models, which are kept within the limits on their number and their memory.

    The limits give way to the models that are in use, and to the one that was used last.
    """

    def __init__(self, limits: Limits) -> None:
        self.loads = 0
        self.evictions = 0
        self._limits = limits
        self._loaded: OrderedDict[Resident, None] = OrderedDict()
        """The least recently used comes first."""
        self._unmeasured: dict[Resident, None] = {}
        """These have been used since they were measured. The longest overdue comes first."""
        self._load_slots = asyncio.Semaphore(LOADS_AT_ONCE)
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

        The turn lasts past the block, until room has been made. So the model's callers do not wait
        for another model to be saved, and yet loading cannot outrun evicting.
        """
        await self._load_slots.acquire()
        try:
            yield
        except BaseException:
            # Nothing was loaded. The loop may be closing, so no task may be started.
            self._load_slots.release()
            raise
        evicting = asyncio.create_task(self.make_room())
        self._evicting.add(evicting)
        evicting.add_done_callback(self._evicting.discard)
        evicting.add_done_callback(lambda _: self._load_slots.release())

    async def make_room(self) -> None:
        """Evict idle models, the least recently used first, until the limits are kept."""
        while self._is_over_budget():
            all_but_latest = islice(self._loaded, len(self._loaded) - 1)
            victim = next((model for model in all_but_latest if model.is_idle), None)
            if victim is None:
                return
            await victim.evict()

    async def review(self) -> None:
        """Keep to the limits as models grow and fall idle, until this is cancelled."""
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
    latest_first = sorted(summaries, key=lambda model: -summaries[model].written_at)
    by_encoders: dict[str, Model] = {}
    for model in latest_first:
        by_encoders.setdefault(summaries[model].encoders, model)
    return list(by_encoders.values())[:MAX_WARMED_MODELS]
