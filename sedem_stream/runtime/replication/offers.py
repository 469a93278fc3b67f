"""A writer's models, as its publisher's thread sees them."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from sedem_stream.errors import Refusal
from sedem_stream.learner import Snapshot
from sedem_stream.runtime.hosting.model import LiveModel
from sedem_stream.runtime.hosting.upkeep import survey
from sedem_stream.store.log import LogPoint
from sedem_stream.store.summary import ModelSummary

T = TypeVar("T")


@dataclass(frozen=True)
class Offer:
    """A model that can be published. Its summary says whether it has changed."""

    summary: ModelSummary
    is_loaded: bool
    fetch: Callable[[], tuple[Snapshot, LogPoint | None] | None]
    """It returns a snapshot no older than the summary, and a point of the log no older than that.

    It loads the model if need be, and returns None if that fails.
    """


class Offers:
    """The source of every model's offer. Make it on the event loop, and call it from a thread."""

    def __init__(self, models: Callable[[], list[LiveModel]]) -> None:
        self._models = models
        self._loop = asyncio.get_running_loop()

    def __call__(self) -> dict[str, Offer | None]:
        """Return each model's offer, or None for one that could not be loaded."""
        models = self._models()
        self._on_loop(survey(models))
        return {model.name: self._offer(model) for model in models}

    def _offer(self, model: LiveModel) -> Offer | None:
        writer = model.writer
        if not writer.summary or (writer.failure and not writer.snapshot):
            return None
        return Offer(writer.summary, model.is_loaded, lambda: self._fetch(model))

    def _fetch(self, model: LiveModel) -> tuple[Snapshot, LogPoint | None] | None:
        async def fetch() -> Snapshot:
            async with model.in_memory():
                return model.snapshot()

        with suppress(Refusal):
            snapshot = model.writer.snapshot or self._on_loop(fetch())
            return snapshot, model.writer.head
        return None

    def _on_loop(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
