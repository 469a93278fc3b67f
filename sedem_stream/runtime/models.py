"""A daemon's set of models."""

import asyncio
import threading
from collections.abc import AsyncIterable, Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import structlog
import torch

from sedem_client import CheckpointInfo
from sedem_client.results import Status
from sedem_stream.errors import InvalidInput, LimitExceeded, NotFound, Refusal
from sedem_stream.learner import Learner, Settings, Snapshot, check_stem
from sedem_stream.runtime.catalogue import Catalogue
from sedem_stream.runtime.errors import Unavailable
from sedem_stream.runtime.faults import diagnose
from sedem_stream.runtime.limits import MIB, Limits
from sedem_stream.runtime.model import LiveModel
from sedem_stream.runtime.process import release_free_memory
from sedem_stream.runtime.requests import Rebuild, Refit
from sedem_stream.runtime.threads import Turns, in_thread, on_disk
from sedem_stream.runtime.writer import Hooks
from sedem_stream.settings import rebased
from sedem_stream.store.changes import Learn, Restore, Start
from sedem_stream.store.checkpoint import Checkpoint, read_info
from sedem_stream.store.data_folder import DataFolder
from sedem_stream.store.errors import AlreadyExists, Damaged
from sedem_stream.store.files import check_name, disk_errors
from sedem_stream.store.marks import read_marks
from sedem_stream.store.model_folder import ModelFolder
from sedem_stream.store.provenance import Provenance

log = structlog.get_logger()

T = TypeVar("T")

DEFAULT = "default"


class Models:
    """Wherever a model is named, the empty name means `default`."""

    def __init__(
        self, data: DataFolder, catalogue: Catalogue, device: torch.device, limits: Limits
    ) -> None:
        self.device, self.limits = device, limits
        self.milestone = threading.Event()
        """Set by a change that replicas should not wait an interval for."""
        self.on_erased: Callable[[], Any] = self.milestone.set
        self._data, self._catalogue = data, catalogue
        self.daemon_id = data.copy_id()
        self._models: dict[str, LiveModel] = {}
        self._changes: set[asyncio.Task[Any]] = set()
        self._reserved: set[str] = set()
        """Names that count towards the limit while their model is made or deleted."""
        self._changing, self._checking = Turns(), Turns()

    async def open(self) -> None:
        await asyncio.gather(*map(self._open, self._data.models()))

    async def close(self, *, save: bool = True) -> None:
        await asyncio.gather(*self._changes, return_exceptions=True)
        refusal = Unavailable("the daemon is stopping")
        await asyncio.gather(*(model.close(refusal, save=save) for model in self.all()))

    def is_saving(self) -> bool:
        """Whether `close` is writing a checkpoint. Any thread may ask."""
        return any(model.is_saving for model in self.all())

    def all(self) -> list[LiveModel]:
        """By name. Any thread may ask."""
        return sorted(self._models.copy().values(), key=lambda model: model.name)

    def snapshots(self) -> dict[str, Snapshot | None]:
        """None for a model that could not be loaded. Any thread may ask."""
        return {model.name: model.writer.snapshot for model in self.all()}

    def get(self, name: str) -> LiveModel:
        if model := self._models.get(name := model_name(name)):
            return model
        raise NotFound(f"there is no model named {name!r}; its first labelled batch creates it")

    async def status(self, name: str, target_accuracy: float) -> Status:
        if model_name(name) == DEFAULT and DEFAULT not in self._models:
            return self._blank().snapshot().status_for(target_accuracy)
        return await self.get(name).status(target_accuracy)

    async def for_batch(self, name: str, batch: Learn) -> LiveModel:
        """The model, created if need be. A first batch that would be refused creates nothing."""
        if model := self._models.get(name := model_name(name)):
            return model
        async with self._checking[name]:
            if model := self._models.get(name):
                return model
            self._require_vacancy(name)
            await in_thread(lambda: self._blank().check(batch.samples, batch.labels))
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
        self._require_vacancy(name := model_name(name))
        settings = self._catalogue.settings(preset[:80], stem, prior[:80], text_stem, multi_label)
        await self._checking.run(name, lambda: check_stem(settings, self.device))
        await self._start(name, settings)

    async def resolve(self, model: LiveModel, rebuild: Rebuild) -> Refit:
        settings = await model.writes.call(model.writer.intended_settings)
        stems = {model.snapshot().stem_setting: rebuild.stem} if rebuild.stem else {}
        stems |= {"text_stem": rebuild.text_stem} if rebuild.text_stem else {}
        stems = {setting: self._catalogue.require_stem(name) for setting, name in stems.items()}
        settings = rebased(settings, rebuild.preset[:80], **stems)
        await self._checking.run(model.name, lambda: check_stem(settings, self.device))
        return Refit(settings, rebuild.force)

    async def delete(self, name: str) -> None:
        async def remove() -> None:
            model = self.get(name)
            self._reserved.add(model.name)
            del self._models[model.name]
            await model.close(NotFound(f"model {model.name!r} was deleted"), save=False)
            try:
                await on_disk(lambda: self._data.delete(model.name))
            except Refusal:
                await self._open(self._data.model(model.name))
                raise
            log.info("model deleted", model=model.name)
            self.milestone.set()
            await in_thread(release_free_memory)

        await self._change(model_name(name), remove)

    async def import_checkpoint(
        self, model: str, name: str, chunks: AsyncIterable[bytes]
    ) -> CheckpointInfo:
        check_name("checkpoint", name)
        if existing := self._models.get(model := model_name(model)):
            existing.folder.named.vacancy(name, self.limits.max_checkpoints)
        else:
            self._require_vacancy(model)
        with disk_errors(), self._data.staging() as private:
            file = private / f"{name}.safetensors"
            await self._receive(chunks, file)
            # One at a time, since each holds a whole model in memory.
            await self._checking.run(Checkpoint, lambda: self._try_out(file))
            if existing and self._models.get(model) is not existing:
                raise NotFound(f"model {model!r} was deleted")
            if model in self._models:
                return await self._models[model].adopt_checkpoint(name, file)
            info = read_info(file)

            def fill(folder: ModelFolder) -> None:
                folder.keep_for_restore(file, 1)
                self._begin(folder, Restore(1), info.samples_seen)
                provenance = Provenance.read(file)
                folder.offsets.record(provenance.offsets)
                folder.marks.restore(read_marks(file))
                if provenance.inventory and self._catalogue.history:
                    folder.history.skip_numbers(provenance.inventory.next_number)
                folder.named.adopt(name, file, self.limits.max_checkpoints)

            await self._add(model, fill)
            return info

    async def _receive(self, chunks: AsyncIterable[bytes], path: Path) -> None:
        limit = self.limits.max_import_mib
        with path.open("wb") as file:
            async for chunk in chunks:
                if file.tell() + len(chunk) > limit * MIB:
                    raise LimitExceeded(f"the checkpoint is larger than the limit of {limit} MiB")
                await in_thread(partial(file.write, chunk))

    def _try_out(self, file: Path) -> None:
        try:
            checkpoint = Checkpoint.read(file)
            Provenance.read(file)
            read_marks(file)
        except Damaged as error:
            raise InvalidInput(str(error)) from None
        for stem in checkpoint.state.stems():
            self._catalogue.require_stem(stem)
        try:
            checkpoint.restore(self.device).snapshot()
        except Exception as error:
            if diagnose(error):
                raise
            raise InvalidInput("the checkpoint does not hold a model that can be opened") from error

    def _blank(self) -> Learner:
        return Learner(self._catalogue.settings(), self.device)

    async def _start(self, name: str, settings: Settings) -> LiveModel:
        return await self._add(name, lambda folder: self._begin(folder, Start(settings)))

    def _begin(self, folder: ModelFolder, first: Start | Restore, samples_seen: int = 0) -> None:
        with folder.database.transaction():
            folder.log.append([first])
            if self._catalogue.history:
                folder.history.begin(self._catalogue.history, samples_seen)

    async def _add(self, name: str, fill: Callable[[ModelFolder], object]) -> LiveModel:
        def build() -> None:
            with self._data.creating(name) as folder:
                fill(folder)

        async def add() -> LiveModel:
            self._require_vacancy(name)
            self._reserved.add(name)
            await on_disk(build)
            log.info("model created", model=name)
            return await self._open(self._data.model(name))

        return await self._change(name, add)

    async def _change(self, name: str, change: Callable[[], Awaitable[T]]) -> T:
        """One change at a time for each name, and to the end even if the caller leaves."""

        async def in_turn() -> T:
            async with self._changing[name]:
                try:
                    return await change()
                finally:
                    self._reserved.discard(name)

        self._changes.add(task := asyncio.create_task(in_turn()))
        task.add_done_callback(self._changes.discard)
        return await asyncio.shield(task)

    async def _open(self, folder: ModelFolder) -> LiveModel:
        model = LiveModel(
            folder, self.device, self.limits, Hooks(self.milestone.set, lambda: self.on_erased())
        )
        await model.open()
        self._models[model.name] = model
        return model

    def _require_vacancy(self, name: str) -> None:
        if name in self._models:
            raise AlreadyExists(f"there is already a model named {name!r}")
        if len({*self._models, *self._reserved, name}) > self.limits.max_models:
            raise LimitExceeded(f"the daemon has its limit of {self.limits.max_models} models")


def model_name(name: str) -> str:
    return check_name("model", name or DEFAULT)
