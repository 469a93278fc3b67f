"""Ids for samples that come with none, made from what they hold."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np


def content_id(file: Path | bytes) -> str:
    """What `sha256sum` prints, so that a user can find a file by its id."""
    if isinstance(file, bytes):
        return hashlib.sha256(file).hexdigest()
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def sample_id(x: Any) -> str:
    """For a row that must have an id, and has none."""
    cells = sorted(x.items()) if isinstance(x, dict) else x
    return content_id(x.tobytes() if isinstance(x, np.ndarray) else ascii(cells).encode())
