"""A learner's whole state as one safetensors file.

The file's metadata holds the format version, the state's JSON tree and a SHA-256 of everything
else in the file. There is no pickle, so opening a stranger's checkpoint runs none of their code.
"""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from sedem_client import CheckpointInfo
from sedem_stream.learner import Learner
from sedem_stream.store.errors import Damaged, StorageFailure
from sedem_stream.store.files import atomically
from sedem_stream.store.format import VERSION, check_version
from sedem_stream.store.format.codec import Packed

_ATTACHMENT_PREFIX = "attached."


@dataclass(frozen=True)
class Checkpoint:
    """A copy of a learner's state, which any thread may write while the learner moves on."""

    state: Packed
    samples_seen: int
    created_at: float = field(default_factory=time.time)
    attachments: dict[str, bytes] = field(default_factory=dict)
    """Named bytes that are stored beside the learner, such as a history or a stem's files."""

    @classmethod
    def of(cls, learner: Learner, **attachments: bytes) -> Self:
        return cls(Packed.of(learner.state), learner.samples_seen, attachments=attachments)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a whole file, verify its checksum, and upgrade it if its format is older."""
        with _opened(path) as file:
            metadata = dict(file.metadata())
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
            if metadata.pop("sha256") != _digest(metadata, tensors):
                raise Damaged(f"checkpoint {path.name} does not match its checksum")

            attachments = {}
            for name in list(tensors):
                if name.startswith(_ATTACHMENT_PREFIX):
                    data = tensors.pop(name).numpy().tobytes()
                    attachments[name.removeprefix(_ATTACHMENT_PREFIX)] = data
                else:
                    # torch aligns the copy, and alignment can change a product's rounding.
                    tensors[name] = tensors[name].clone()

            version = int(metadata["sedem_format"])
            tree = json.loads(metadata["state"])
            state = Packed.stored(f"checkpoint {path.name}", version, tree, tensors)
            samples_seen = int(metadata["samples_seen"])
            return cls(state, samples_seen, float(metadata["created_at"]), attachments)

    def write(self, path: Path) -> None:
        """Write the file, so that it appears whole or not at all."""
        metadata = {
            "sedem_format": str(VERSION),
            "samples_seen": str(self.samples_seen),
            "created_at": repr(self.created_at),
            "state": json.dumps(self.state.tree, separators=(",", ":")),
        }
        tensors = self.state.tensors | {
            _ATTACHMENT_PREFIX + name: torch.from_numpy(np.frombuffer(data, np.uint8).copy())
            for name, data in self.attachments.items()
        }
        metadata["sha256"] = _digest(metadata, tensors)
        with atomically(path) as draft:
            try:
                save_file(tensors, draft, metadata)
            except SafetensorError as error:
                raise StorageFailure(f"the disk refused the checkpoint: {error}") from error

    def restore(self, device: torch.device) -> Learner:
        return Learner.from_state(self.state.unpack(device), device)


def read_info(path: Path) -> CheckpointInfo:
    """Describe a checkpoint from its header alone."""
    with _opened(path) as file:
        metadata = file.metadata()
        samples_seen = int(metadata["samples_seen"])
        created_at = float(metadata["created_at"])
    return CheckpointInfo(path.stem, samples_seen, path.stat().st_size, created_at)


def read_attachment(path: Path, name: str) -> bytes | None:
    """Read one attachment, if it is there. The rest is not read, so no checksum is verified."""
    with _opened(path) as file:
        if _ATTACHMENT_PREFIX + name not in file.offset_keys():
            return None
        return bytes(file.get_tensor(_ATTACHMENT_PREFIX + name).numpy())


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if not path.is_file():
        raise Damaged(f"checkpoint {path.name} is missing")
    # safetensors reports any failure to open a file, such as for lack of descriptors, as not found.
    path.open("rb").close()
    try:
        # A memory-mapped file would count as resident memory, and could vanish while in use.
        with safe_open(path, framework="pt", backend="pread") as file:
            version = int((file.metadata() or {})["sedem_format"])
            check_version(f"checkpoint {path.name}", version)
            yield file
    except (SafetensorError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise Damaged(f"{path.name} is damaged, or is not a sedem checkpoint") from error


def _digest(metadata: dict[str, str], tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, str(tensor.dtype), list(tensor.shape)]).encode())
        if tensor.numel():
            digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
