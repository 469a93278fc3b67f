"""A table's photos: paths to them, or the files themselves. Only the command opens a path."""

import os
from pathlib import Path
from typing import Any
from unicodedata import normalize

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.content_ids import content_id
from sedem_stream.ingest.photos import read_photo
from sedem_stream.ingest.tables.cells import is_gap

SHOWN_PATH_CHARACTERS = 200


class PhotoCells:
    def __init__(self, folders: tuple[Path, ...]) -> None:
        """A path starts at the first of `folders` that has the file. With none, none is opened."""
        self.folders = folders

    def read(self, cell: Any) -> bytes:
        """Return a cell's photo as the daemon takes it, or no bytes for a gap."""
        if is_gap(cell):
            return b""
        file = self.find(cell)
        if file is None:
            path = str(_bytes_or_path(cell))[:SHOWN_PATH_CHARACTERS]
            raise InvalidInput(f"{path!r} is not a file")
        return read_photo(file)

    def id_of(self, cell: Any) -> str:
        """Return the SHA-256 of a cell's photo, or an empty string if there is none."""
        file = None if is_gap(cell) else self.find(cell)
        try:
            return "" if file is None else content_id(file)
        except OSError:  # It is reported when the photo is read.
            return ""

    def find(self, cell: Any) -> Path | bytes | None:
        """Return the bytes that a cell holds, or the file that it names if that exists."""
        held = _bytes_or_path(cell)
        if isinstance(held, bytes):
            return held
        written = str(held).strip()
        # Windows separates folders by backslashes, and macOS an accent from its letter.
        slashed = written.replace("\\", "/")
        spellings = (written, slashed, normalize("NFC", slashed), normalize("NFD", slashed))
        paths = (folder / each for folder in self.folders for each in dict.fromkeys(spellings))
        # Unlike Path.is_file, this takes a name that is too long for one that does not exist.
        return next(filter(os.path.isfile, paths), None)


def _bytes_or_path(cell: Any) -> Any:
    """Unwrap Hugging Face's `{"bytes": ..., "path": ...}`."""
    if isinstance(cell, dict):
        return cell.get("bytes") or cell.get("path")
    return cell
