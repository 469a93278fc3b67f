"""A daemon's set of models."""

import asyncio
import threading
from collections.abc import AsyncIterable, Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

import structlog
import torch

from sedem_client import CheckpointInfo
from sedem_client.results import Status
from sedem_stream.errors import LimitExceeded, NotFound, Refusal
from sedem_stream.learner import Learner, Settings, check_stem
from sedem_stream.runtime.concurrency.threads import CHECKING, KeyedLocks, in_thread, on_disk
from sedem_stream.runtime.errors import Unavailable
from sedem_stream.runtime.hosting import importing
from sedem_stream.runtime.hosting.catalogue import Catalogue
from sedem_stream.runtime.hosting.model import LiveModel
from sedem_stream.runtime.hosting.residency import Residency
from sedem_stream.runtime.hosting.upkeep import maintain_unloaded
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.process import release_free_memory
from sedem_stream.runtime.requests import CheckedRebuild, Rebuild
from sedem_stream.runtime.writing.writer import WriterHooks
from sedem_stream.settings import rebased
from sedem_stream.store.changes import Learn, Start
from sedem_stream.store.checkpoint import Checkpoint, read_info
from sedem_stream.store.data_folder import DataFolder
from sedem_stream.store.errors import AlreadyExists
from sedem_stream.store.files import check_name, disk_errors
from sedem_stream.store.log import LogPoint
from sedem_stream.store.model_folder import ModelFolder

log = structlog.get_logger()

T = TypeVar("T")

DEFAULT = "default"


class Models:
    """A writer's models, by name. Wherever a model is named, the empty name means `default`."""

    def __init__(
        self, data: DataFolder, catalogue: Catalogue, device: torch.device, limits: Limits
    ) -> None:
        self.device = device
        self.limits = limits
        self.milestone = threading.Event()
        """This is set by a change that is to be published at once, and not at the next interval."""
        self.on_erased: Callable[[], Any] = self.milestone.set
        self._data = data
        self._catalogue = catalogue
        self.residency = Residency(limits)
        self.daemon_id = data.copy_id()
        self._models: dict[str, LiveModel] = {}
        self._changes: set[asyncio.Task[Any]] = set()
        self._reserved: set[str] = set()
        """Names that count towards the limit while their model is made or deleted."""
        self._changing = KeyedLocks()
        self._checking = KeyedLocks(CHECKING)
        self._background: list[asyncio.Task[None]] = []

    def open(self) -> None:
        """Take up the stored models. None is read, let alone loaded."""
        for folder in self._data.models():
            self._register(folder)

    def start(self) -> None:
        """Begin the background work, which lasts until `close`."""
        self._background.append(asyncio.create_task(self.residency.review()))
        self._background.append(asyncio.create_task(maintain_unloaded(self.all)))

    async def close(self, *, save: bool = True) -> None:
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, *self._changes, return_exceptions=True)
        refusal = Unavailable("the daemon is stopping")
        await asyncio.gather(*(model.close(refusal, save=save) for model in self.all()))

    def is_saving(self) -> bool:
        """Say whether `close` is writing a checkpoint. Any thread may ask."""
        return any(model.is_saving for model in self.all())

    def all(self) -> list[LiveModel]:
        """List the models by name. Any thread may ask."""
        return sorted(self._models.copy().values(), key=lambda model: model.name)

    def has_passed(self, name: str, point: LogPoint) -> bool:
        """Say whether that model's log has come through `point`. It is for another thread."""
        model = self._models.get(name)
        return model is not None and model.has_passed(point)

    def get(self, name: str) -> LiveModel:
        """Return the model of this name, or raise `NotFound`."""
        if model := self._models.get(name or DEFAULT):
            return model
        name = model_name(name)
        raise NotFound(f"there is no model named {name!r}; its first labelled batch creates it")

    async def status(self, name: str, target_accuracy: float) -> Status:
        if model_name(name) == DEFAULT and DEFAULT not in self._models:
            return self._blank().snapshot().status_for(target_accuracy)
        return await self.get(name).status(target_accuracy)

    async def for_batch(self, name: str, batch: Learn) -> LiveModel:
        """Return the model, and create it if need be, unless its first batch would be refused."""
        name = model_name(name)
        if model := self._models.get(name):
            return model
        async with self._checking[name]:
            if model := self._models.get(name):
                return model
            self._require_vacancy(name)
            await in_thread(lambda: self._blank().check(batch.samples, batch.labels), CHECKING)
            try:
                return await self._start(name, self._catalogue.settings())
            except AlreadyExists:
                if name not in self._models:
                    raise
                return self._models[name]

    async def create(
        self,
        name: str,
        preset: str,
        stem: str,
        prior: str = "",
        text_stem: str = "",
        multi_label: bool = False,
    ) -> None:
        name = model_name(name)
        self._require_vacancy(name)
        settings = self._catalogue.settings(preset[:80], stem, prior[:80], text_stem, multi_label)
        await self._checking.run(name, lambda: check_stem(settings, self.device))
        await self._start(name, settings)

    async def resolve(self, model: LiveModel, rebuild: Rebuild) -> CheckedRebuild:
        """Choose and check the settings for a rebuild."""
        stems = {}
        async with model.in_memory():
            settings = await model.writes.call(model.writer.intended_settings)
            if rebuild.stem:
                stems[model.snapshot().stem_setting] = rebuild.stem
        if rebuild.text_stem:
            stems["text_stem"] = rebuild.text_stem
        for stem in stems.values():
            self._catalogue.require_stem(stem)
        settings = rebased(settings, rebuild.preset[:80], **stems)
        await self._checking.run(model.name, lambda: check_stem(settings, self.device))
        return CheckedRebuild(settings, rebuild.force)

    async def delete(self, name: str) -> None:
        async def remove() -> None:
            model = self.get(name)
            self._reserved.add(model.name)
            del self._models[model.name]
            await model.close(NotFound(f"model {model.name!r} was deleted"), save=False)
            try:
                await on_disk(lambda: self._data.delete(model.name))
            except Refusal:
                await self._register(self._data.model(model.name)).survey()
                raise
            log.info("model deleted", model=model.name)
            self.milestone.set()
            await in_thread(release_free_memory)

        await self._change(model_name(name), remove)

    async def import_checkpoint(
        self, model: str, name: str, chunks: AsyncIterable[bytes]
    ) -> CheckpointInfo:
        """Store an uploaded file as a checkpoint. A model that does not exist starts from it."""
        check_name("checkpoint", name)
        model = model_name(model)
        if existing := self._models.get(model):
            existing.folder.named.path_for_new(name, self.limits.max_checkpoints)
        else:
            self._require_vacancy(model)
        with disk_errors(), self._data.staging() as private:
            file = private / f"{name}.safetensors"
            await importing.receive(chunks, file, self.limits.max_import_mib)
            # Imports are tried one at a time, since each holds a whole model in memory.
            try_out = partial(importing.check_importable, file, self._catalogue, self.device)
            await self._checking.run(Checkpoint, try_out)
            if existing and self._models.get(model) is not existing:
                raise NotFound(f"model {model!r} was deleted")
            if model in self._models:
                return await self._models[model].adopt_checkpoint(name, file)
            info = read_info(file)

            def fill(folder: ModelFolder) -> None:
                importing.start_from(file, folder, self._catalogue.history)
                folder.named.adopt(name, file, self.limits.max_checkpoints)

            await self._add(model, fill)
            return info

    def _blank(self) -> Learner:
        """Make a learner with the daemon's default settings, which has learned nothing."""
        return Learner(self._catalogue.settings(), self.device)

    async def _start(self, name: str, settings: Settings) -> LiveModel:
        history = self._catalogue.history
        return await self._add(name, lambda folder: folder.begin(Start(settings), history))

    async def _add(self, name: str, fill: Callable[[ModelFolder], object]) -> LiveModel:
        """Create a model whose folder `fill` sets up, and load it."""

        def build() -> None:
            with self._data.creating(name) as folder:
                fill(folder)

        async def add() -> LiveModel:
            self._require_vacancy(name)
            self._reserved.add(name)
            await on_disk(build)
            log.info("model created", model=name)
            model = self._register(self._data.model(name))
            await model.warm()
            return model

        return await self._change(name, add)

    async def _change(self, name: str, change: Callable[[], Awaitable[T]]) -> T:
        """Create or delete a model: in turn for its name, and wholly even if the caller leaves."""

        async def in_turn() -> T:
            async with self._changing[name]:
                try:
                    return await change()
                finally:
                    self._reserved.discard(name)

        task = asyncio.create_task(in_turn())
        self._changes.add(task)
        task.add_done_callback(self._changes.discard)
        return await asyncio.shield(task)

    def _register(self, folder: ModelFolder) -> LiveModel:
        hooks = WriterHooks(self.milestone.set, lambda: self.on_erased())
        model = LiveModel(folder, self.device, self.limits, hooks, self.residency)
        self._models[model.name] = model
        return model

    def _require_vacancy(self, name: str) -> None:
        if name in self._models:
            raise AlreadyExists(f"there is already a model named {name!r}")
        if len({*self._models, *self._reserved, name}) > self.limits.max_models:
            raise LimitExceeded(
                f"the daemon has its limit of {self.limits.max_models} models; "
                "`sedem serve --max-models` raises it"
            )


def model_name(name: str) -> str:
    """Return the name that a caller's means, or refuse one that no model may have."""
    return check_name("model", name or DEFAULT)
