"""A snapshot as pieces: a JSON manifest, and the bytes of each large tensor. There is no pickle."""

import base64
import json
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Self

import torch
from torch import Tensor

from sedem_stream.errors import Refusal
from sedem_stream.learner import Snapshot
from sedem_stream.store.errors import NewerFormat
from sedem_stream.store.format import VERSION
from sedem_stream.store.format.codec import Packed
from sedem_stream.store.published.location import Location, digest_of

# A tensor below this size is not worth a request of its own, and travels in the manifest.
INLINE_BYTES = 4096
# A larger one is cut into pieces of this size. Samples are appended, so only the last piece is new.
PIECE_BYTES = 1 << 22
RELEASE = version("sedem-stream")


@dataclass(frozen=True)
class SnapshotPieces:
    manifest: str
    pieces: dict[str, bytes | memoryview]
    """Each piece by its digest, including the manifest. They share the snapshot's memory."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        with snapshot.state() as state:
            packed = Packed.of(state)
        pieces: dict[str, bytes | memoryview] = {}
        described: dict[str, dict[str, Any]] = {}
        for name, tensor in packed.tensors.items():
            data = _memory(tensor)
            described[name] = {"dtype": str(tensor.dtype), "shape": tensor.shape}
            if len(data) < INLINE_BYTES:
                described[name]["base64"] = base64.b64encode(data).decode()
            else:
                parts = _cut(data)
                digests = [digest_of(part) for part in parts]
                described[name]["pieces"] = digests
                pieces.update(zip(digests, parts, strict=True))
        contents = {
            "release": RELEASE,
            "format_version": VERSION,
            "state": packed.tree,
            "tensors": described,
        }
        manifest = json.dumps(contents, separators=(",", ":")).encode()
        digest = digest_of(manifest)
        return cls(digest, pieces | {digest: manifest})

    @property
    def size(self) -> int:
        return sum(map(len, self.pieces.values()))


def pieces_of(location: Location, manifest: str) -> set[str]:
    """Return the digests of the pieces that a published snapshot needs."""
    tensors = json.loads(location.read_piece(manifest))["tensors"].values()
    digests = {manifest}
    for description in tensors:
        digests.update(_digests(description))
    return digests


class SnapshotLoader:
    """A loader of one model's successive snapshots, which fetches only the pieces that are new."""

    def __init__(self, location: Location, device: torch.device) -> None:
        self._location = location
        self._device = device
        self._held: dict[str, Tensor] = {}
        """The tensors of the last attempt, by the JSON of their descriptions."""

    def load(self, manifest: str) -> Snapshot:
        data = self._location.read_piece(manifest)
        release = "unknown"
        try:
            contents = json.loads(data)
            release = contents["release"]
            tensors = self._tensors(contents["tensors"])
            version = contents.get("format_version", 1)
            packed = Packed.stored("the snapshot", version, contents["state"], tensors)
            # A snapshot changes no tensor, so it shares those that the last one had.
            snapshot = Snapshot.from_state(packed.unpack(self._device, copy=False), self._device)
            # A snapshot that cannot even give its status must not replace a good one.
            _ = snapshot.status
        except Refusal:
            raise
        # The pieces match their checksums, so what cannot be understood is not damaged.
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise NewerFormat(
                f"release {RELEASE} cannot open this snapshot of release {release} ({error!r}); "
                "upgrade the replicas before their writer"
            ) from error
        return snapshot

    def clear(self) -> None:
        self._held = {}

    def _tensors(self, described: dict[str, Any]) -> dict[str, Tensor]:
        keys = {name: json.dumps(description) for name, description in described.items()}
        at_hand = self._pieces_at_hand()
        self._held = {key: self._held[key] for key in keys.values() if key in self._held}
        for name, key in keys.items():
            if key not in self._held:
                self._held[key] = self._fetch(described[name], at_hand)
        return {name: self._held[key] for name, key in keys.items()}

    def _pieces_at_hand(self) -> dict[str, memoryview]:
        """Find the pieces within the tensors that it holds, unless those are on a GPU."""
        at_hand: dict[str, memoryview] = {}
        for key, tensor in self._held.items():
            digests = json.loads(key).get("pieces")
            if digests and tensor.is_cpu:
                at_hand.update(zip(digests, _cut(_memory(tensor)), strict=True))
        return at_hand

    def _fetch(self, description: dict[str, Any], at_hand: dict[str, memoryview]) -> Tensor:
        if digests := _digests(description):
            data = b"".join(at_hand.get(d) or self._location.read_piece(d) for d in digests)
        else:
            data = base64.b64decode(description["base64"])
        # torch's allocator aligns the copy, and alignment can change a product's rounding.
        dtype = getattr(torch, description["dtype"].removeprefix("torch."))
        tensor = torch.empty(description["shape"], dtype=dtype)
        _memory(tensor)[:] = data
        return tensor.to(self._device)


def _digests(description: dict[str, Any]) -> list[str]:
    """List a tensor's pieces. Before format 3, it had one at most."""
    return [description["piece"]] if "piece" in description else description.get("pieces", [])


def _cut(data: memoryview) -> list[memoryview]:
    return [data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES)]


def _memory(tensor: Tensor) -> memoryview:
    """Return a view of the bytes of a contiguous CPU tensor."""
    if not tensor.numel():
        return memoryview(bytearray())
    return tensor.as_strided([tensor.numel()], [1]).view(torch.uint8).numpy().data
