"""What a named checkpoint says of where its model had come from."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from sedem_stream.store.checkpoint import read_attachment
from sedem_stream.store.errors import Damaged
from sedem_stream.store.history.inventory import Inventory

_ARRAYS = ("numbers", "id_digests", "codes")


@dataclass(frozen=True)
class Provenance:
    inventory: Inventory | None
    offsets: dict[str, int]

    @classmethod
    def read(cls, checkpoint: Path) -> Self:
        """Not through the codec, with which an imported file could name a stem to load."""
        if (data := read_attachment(checkpoint, "provenance")) is None:
            return cls(None, {})
        line, _, rest = data.partition(b"\n")
        try:
            header, arrays = json.loads(line), safetensors.numpy.load(rest)
            inventory = _checked(Inventory(**header["inventory"] | arrays)) if arrays else None
            return cls(inventory, {name: _offset(at) for name, at in header["offsets"].items()})
        except (SafetensorError, LookupError, TypeError, ValueError, AttributeError) as error:
            raise Damaged("the checkpoint's record of its samples is damaged") from error

    def attachments(self) -> dict[str, bytes]:
        fields = dict(vars(self.inventory)) if self.inventory else {}
        arrays = {name: fields.pop(name) for name in _ARRAYS if fields}
        header = json.dumps({"offsets": self.offsets, "inventory": fields}).encode()
        return {"provenance": header + b"\n" + safetensors.numpy.save(arrays)}


def _checked(inventory: Inventory) -> Inventory:
    """Every later delete reads it, and so must be able to."""
    counts = (inventory.next_number, inventory.next_write, inventory.stale_from or 0)
    for count in (*counts, *inventory.dropped_writes):
        _offset(count)
    arrays = [getattr(inventory, name) for name in _ARRAYS]
    if any(each.dtype.kind != "i" or each.shape != (len(arrays[0]),) for each in arrays):
        raise ValueError("the arrays do not match")
    if not np.all((inventory.codes >= 0) & (inventory.codes < len(inventory.labels))):
        raise ValueError("a label is missing")
    # JSON has a set of labels as a list.
    labels = [
        tuple(map(str, each)) if isinstance(each, list) else each for each in inventory.labels
    ]
    return replace(inventory, labels=labels)


def _offset(value: object) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**62:
        raise ValueError(value)
    return value
