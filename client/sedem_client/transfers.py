"""The client's side of moving a checkpoint's file to the daemon or from it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sedem_client.connection import FilePath
from sedem_client.v1 import sedem_pb2 as pb

# A chunk fits the smallest message limit that a daemon can have.
CHUNK_BYTES = 1 << 19


def import_requests(model: str, name: str, path: FilePath) -> Iterator[pb.ImportCheckpointRequest]:
    """Return the messages that upload a file as a checkpoint."""
    # It is opened here, since gRPC would hide an error that came from inside the iterator.
    file = Path(path).open("rb")  # noqa: SIM115

    def requests() -> Iterator[pb.ImportCheckpointRequest]:
        with file:
            yield pb.ImportCheckpointRequest(model=model, name=name)
            while chunk := file.read(CHUNK_BYTES):
                yield pb.ImportCheckpointRequest(chunk=chunk)

    return requests()


@contextmanager
def writing_whole(path: FilePath) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once the block has ended well."""
    with tempfile.TemporaryDirectory(dir=Path(path).parent.resolve(strict=True)) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
