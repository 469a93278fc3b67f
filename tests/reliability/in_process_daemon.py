"""A daemon's core and its data folder, in process. A kill is a copy of the open folder."""

import os
import resource
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from sedem_stream.device import CPU
from sedem_stream.runtime.catalogue import Catalogue
from sedem_stream.runtime.core import WriterCore
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.lineage import Lineage
from sedem_stream.runtime.models import Models
from sedem_stream.runtime.offers import Offers
from sedem_stream.runtime.publisher import Publisher
from sedem_stream.store.data_folder import DataFolder
from sedem_stream.store.published.location import Location


class InProcessDaemon:
    def __init__(self, root: Path, catalogue: Catalogue, limits: Callable[[], Limits]) -> None:
        """`limits` gives those of each start."""
        self.path, self.published = root / "data", root / "published"
        self._root, self._catalogue, self._limits = root, catalogue, limits

    async def start(self) -> None:
        self._data = DataFolder(self.path)
        self.models = models = Models(self._data, self._catalogue, CPU, self._limits())
        models.open()
        lineage = Lineage(self._data.deletions, models.has_passed)
        location, identity = Location(str(self.published)), self._data.identity()
        self.publisher = Publisher(location, 1, identity, Offers(models.all), lineage=lineage)
        self.core = WriterCore(models, self.publisher)

    async def close(self, *, save: bool) -> None:
        await self.models.close(save=save)
        self._data.close()

    def copy(self) -> Path:
        return Path(shutil.copytree(self.path, Path(tempfile.mkdtemp(dir=self._root), "data")))

    def swap_in(self, copy: Path) -> None:
        shutil.rmtree(self.path)
        copy.rename(self.path)

    async def revive(self, copy: Path) -> None:
        await self.close(save=False)
        self.swap_in(copy)
        await self.start()

    @contextmanager
    def copies_at_each_sync(self) -> Iterator[list[Path]]:
        copies, fsync = list[Path](), os.fsync

        def copy_and_sync(descriptor: int) -> None:
            copies.append(self.copy())
            fsync(descriptor)

        with patch("os.fsync", copy_and_sync):
            yield copies


@contextmanager
def files_up_to(size: int) -> Iterator[None]:
    """Writes past it fail as on a full disk, which only root could mount."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
