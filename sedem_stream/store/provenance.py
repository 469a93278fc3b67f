"""What a named checkpoint records of its model's data: the samples and the offsets."""

import json
from collections.abc import Iterable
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
        """Read the provenance, and check it, since an imported file may hold anything."""
        data = read_attachment(checkpoint, "provenance")
        if data is None:
            return cls(None, {})
        # The codec is not used, since an imported file could make it load a stem.
        line, _, rest = data.partition(b"\n")
        try:
            header = json.loads(line)
            arrays = safetensors.numpy.load(rest)
            inventory = _checked(Inventory(**header["inventory"] | arrays)) if arrays else None
            offsets = header["offsets"]
            _require_counts(offsets.values())
        except (SafetensorError, LookupError, TypeError, ValueError, AttributeError) as error:
            raise Damaged("the checkpoint's record of its samples is damaged") from error
        return cls(inventory, offsets)

    def attachments(self) -> dict[str, bytes]:
        fields = {}
        arrays = {}
        if self.inventory:
            fields = dict(vars(self.inventory))
            arrays = {name: fields.pop(name) for name in _ARRAYS}
        header = json.dumps({"offsets": self.offsets, "inventory": fields}).encode()
        return {"provenance": header + b"\n" + safetensors.numpy.save(arrays)}


def _checked(inventory: Inventory) -> Inventory:
    """Raise ValueError for a malformed inventory, which would make every later delete fail."""
    _require_counts([inventory.next_number, inventory.next_write, inventory.stale_from or 0])
    _require_counts(inventory.dropped_writes)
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


def _require_counts(values: Iterable[object]) -> None:
    for value in values:
        if not isinstance(value, int) or not 0 <= value < 2**62:
            raise ValueError(value)
