"""The pretrained stems that an export may carry, as attachments of its checkpoint.

The attachment `encoders` lists them in JSON, and each file of the Nth is `encoders.N.PATH`.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import torch

from sedem_stream.features.stems.carried import StemFiles
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.errors import Damaged
from sedem_stream.store.files import staging

_INDEX = "encoders"


def open_with_encoders(path: Path, device: torch.device) -> BinaryIO:
    """Open a temporary copy of a checkpoint, with its encoders attached."""
    with staging(path.parent) as private:
        export = private / path.name
        carrying_encoders(Checkpoint.read(path), device).write(export)
        return export.open("rb")


def carrying_encoders(checkpoint: Checkpoint, device: torch.device) -> Checkpoint:
    """Attach the files of each pretrained stem, as this process has loaded it on `device`."""
    stems = {stem.key: stem for stem in checkpoint.state.pretrained_stems(device)}
    # An imported checkpoint may have come with files, which nothing here has checked.
    attachments = {
        name: data for name, data in checkpoint.attachments.items() if not name.startswith(_INDEX)
    }
    index = []
    for number, stem in enumerate(stems.values()):
        files = stem.files()
        index.append([files.name, files.commit, files.digest, list(files.contents)])
        for path, data in files.contents.items():
            attachments[f"{_INDEX}.{number}.{path}"] = data
    attachments[_INDEX] = json.dumps(index).encode()
    return replace(checkpoint, attachments=attachments)


def encoders_in(checkpoint: Checkpoint) -> list[StemFiles]:
    """Return the stems that a checkpoint carries, which may be none."""
    attachments = checkpoint.attachments
    stems = []
    try:
        index = json.loads(attachments.get(_INDEX, b"[]"))
        for number, (name, commit, digest, paths) in enumerate(index):
            contents = {str(path): attachments[f"{_INDEX}.{number}.{path}"] for path in paths}
            stems.append(StemFiles(str(name), str(commit), str(digest), contents))
    except (LookupError, TypeError, ValueError) as error:
        raise Damaged("the checkpoint's list of its encoders is damaged") from error
    return stems
