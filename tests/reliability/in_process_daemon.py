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
from sedem_stream.runtime.core import WriterCore
from sedem_stream.runtime.hosting.catalogue import Catalogue
from sedem_stream.runtime.hosting.models import Models
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.replication.lineage import Lineage
from sedem_stream.runtime.replication.offers import Offers
from sedem_stream.runtime.replication.publisher import Publisher
from sedem_stream.store.data_folder import DataFolder
from sedem_stream.store.published.location import Location


class InProcessDaemon:
    def __init__(self, root: Path, catalogue: Catalogue, limits: Callable[[], Limits]) -> None:
        """Prepare a daemon under `root`. It calls `limits` at each start."""
        self.path = root / "data"
        self.published = root / "published"
        self._root = root
        self._catalogue = catalogue
        self._limits = limits

    async def start(self) -> None:
        self._data = DataFolder(self.path)
        self.models = Models(self._data, self._catalogue, CPU, self._limits())
        self.models.open()
        lineage = Lineage(self._data.deletions, self.models.has_passed)
        location = Location(str(self.published))
        offers = Offers(self.models.all)
        self.publisher = Publisher(location, 1, self._data.identity(), offers, lineage=lineage)
        self.core = WriterCore(self.models, self.publisher)

    async def close(self, *, save: bool) -> None:
        await self.models.close(save=save)
        self._data.close()

    def copy(self) -> Path:
        """Copy the data folder as a kill would leave it now."""
        return Path(shutil.copytree(self.path, Path(tempfile.mkdtemp(dir=self._root), "data")))

    def swap_in(self, copy: Path) -> None:
        shutil.rmtree(self.path)
        copy.rename(self.path)

    async def revive(self, copy: Path) -> None:
        """Start again from a copy, as if the daemon had been killed when that was made."""
        await self.close(save=False)
        self.swap_in(copy)
        await self.start()

    @contextmanager
    def copies_at_each_sync(self) -> Iterator[list[Path]]:
        copies = list[Path]()
        fsync = os.fsync

        def copy_and_sync(descriptor: int) -> None:
            copies.append(self.copy())
            fsync(descriptor)

        with patch("os.fsync", copy_and_sync):
            yield copies


@contextmanager
def files_up_to(size: int) -> Iterator[None]:
    """Make writes past a file size fail as on a full disk, which only root could mount."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
