"""Ids for samples that come with none, made from what they hold."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sedem_stream.ingest.options import Note
from sedem_stream.ingest.source import Source, SourceBatch


def content_id(file: Path | bytes) -> str:
    """Return what `sha256sum` prints, so that a user can find a file by its id."""
    if isinstance(file, bytes):
        return hashlib.sha256(file).hexdigest()
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def sample_id(x: Any) -> str:
    """Return a digest of an input, to serve as its id."""
    if isinstance(x, np.ndarray):
        return content_id(x.tobytes())
    cells = sorted(x.items()) if isinstance(x, dict) else x
    return content_id(ascii(cells).encode())


def named_batches(source: Source, note: Note) -> Iterator[SourceBatch]:
    """Read a source whose inputs are to wait for feedback, and so must all have ids."""
    for number, batch in enumerate(source.batches()):
        if number == 0 and source.ids_look_like_row_numbers and any(batch.names):
            note(
                "the ids look like row numbers; if another file uses the same ones while these "
                "wait, it takes their place. --ignore id names the rows by their content"
            )
        names = [name or sample_id(x) for name, x in zip(batch.names, batch.x, strict=True)]
        yield from replace(batch, names=names).split_at_repeated_names()
