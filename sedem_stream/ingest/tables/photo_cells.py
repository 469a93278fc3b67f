"""A table's photos: paths to them, or the files themselves. Only the command opens a path."""

import os
from pathlib import Path
from typing import Any
from unicodedata import normalize

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.content_ids import content_id
from sedem_stream.ingest.photos import read_photo
from sedem_stream.ingest.tables.cells import CellType, type_of


class PhotoCells:
    def __init__(self, folders: tuple[Path, ...]) -> None:
        """A path starts at the first of `folders` that has the file. With none, none is opened."""
        self.folders = folders

    def read(self, cell: Any) -> bytes:
        """Empty for a gap."""
        if type_of(cell) is CellType.MISSING:
            return b""
        if (file := self.find(cell)) is None:
            raise InvalidInput(f"{str(_held(cell))[:200]!r} is not a file")
        return read_photo(file)

    def id_of(self, cell: Any) -> str:
        """Empty if there is no photo."""
        file = None if type_of(cell) is CellType.MISSING else self.find(cell)
        try:
            return "" if file is None else content_id(file)
        except OSError:  # Reported when the photo is read.
            return ""

    def find(self, cell: Any) -> Path | bytes | None:
        if isinstance(held := _held(cell), bytes):
            return held
        # Windows separates folders by backslashes, and macOS an accent from its letter.
        slashed = (text := str(held).strip()).replace("\\", "/")
        spellings = dict.fromkeys(
            (text, slashed, normalize("NFC", slashed), normalize("NFD", slashed))
        )
        paths = (folder / each for folder in self.folders for each in spellings)
        # Unlike Path.is_file, this takes a name that is too long for one that does not exist.
        return next(filter(os.path.isfile, paths), None)


def _held(cell: Any) -> Any:
    return (cell.get("bytes") or cell.get("path")) if isinstance(cell, dict) else cell
