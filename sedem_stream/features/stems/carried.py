"""Pretrained stems whose files came inside an exported model, and so need no cache or network.

Such files stay in a temporary folder until the process ends. They never enter the hub's cache,
where other programs would take them for the repository's own.
"""

import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Self

from torch import Tensor

from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems import hub, weights


@dataclass(frozen=True)
class StemFiles:
    """All that it takes to load one stem."""

    name: str
    commit: str
    digest: str
    """The start of the weights' SHA-256, as `weights.short_digest` gives it."""
    contents: Mapping[str, bytes] = field(repr=False)
    """Each file's bytes, by its path within the stem's folder."""

    @classmethod
    def read(cls, name: str, commit: str, digest: Tensor, folder: Path) -> Self:
        """Read the folder that the stem was loaded from, or refuse a stem that has none."""
        paths = _loadable_files(folder) if folder.is_dir() else []
        if not any(path.endswith((".safetensors", ".bin")) for path in paths):
            raise InvalidInput(
                f"an export cannot carry stem {name!r}, which has no folder with a "
                "model.safetensors or a pytorch_model.bin"
            )
        contents = {path: (folder / path).read_bytes() for path in paths}
        return cls(name, commit, weights.short_digest(digest), contents)


@dataclass(frozen=True)
class CarriedStem:
    """A stem whose files have been unpacked into `folder`."""

    name: str
    commit: str
    digest: str
    folder: Path


# The latest comes last.
_unpacked: list[CarriedStem] = []


def find(name: str, digest: Tensor | None = None) -> CarriedStem | None:
    """Return the latest carried stem of this name, and of these weights if they are given."""
    for stem in reversed(_unpacked):
        if stem.name == name and (digest is None or stem.digest == weights.short_digest(digest)):
            return stem
    return None


@contextmanager
def unpacking(stems: Iterable[StemFiles]) -> Iterator[None]:
    """Let the process find these stems from now on, unless the block fails to load them."""
    earlier = list(_unpacked)
    try:
        for stem in stems:
            _unpacked.append(_unpack(stem))
        yield
    except BaseException:
        _unpacked[:] = earlier
        raise


def _unpack(stem: StemFiles) -> CarriedStem:
    for known in _unpacked:
        if (known.name, known.commit, known.digest) == (stem.name, stem.commit, stem.digest):
            return known
    folder = Path(tempfile.mkdtemp(dir=_temporary_root().name)).resolve()
    # Only the kinds of file that would be downloaded are unpacked, so no code is.
    for path in stem.contents.keys() & hub.files_to_load(list(stem.contents)):
        file = (folder / path).resolve()
        if not file.is_relative_to(folder):
            raise InvalidInput(f"a file of stem {stem.name!r} lies outside its folder")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(stem.contents[path])
    return CarriedStem(stem.name, stem.commit, stem.digest, folder)


@cache
def _temporary_root() -> tempfile.TemporaryDirectory[str]:
    """Make the folder for all carried stems, which is removed when the process ends."""
    return tempfile.TemporaryDirectory(prefix="sedem-stems-")


def _loadable_files(folder: Path) -> list[str]:
    """List the stem's own files, and not a training run's checkpoints in folders beside them."""
    files = list(folder.iterdir())
    if (listing := folder / "modules.json").exists():
        for module in json.loads(listing.read_bytes()):
            if module["path"]:
                files += (folder / module["path"]).rglob("*")
    paths = {file.relative_to(folder).as_posix() for file in files if file.is_file()}
    return hub.files_to_load(sorted(paths))
