"""The samples of a history at one moment. A named checkpoint carries that of its own moment."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sedem_client.targets import TargetKey
from sedem_stream.store.history.digests import digest_of
from sedem_stream.store.history.frozen import Row
from sedem_stream.store.history.index import number_in

_ROW = np.dtype([("numbers", np.int64), ("id_digests", np.int64), ("codes", np.int32)])
UNNAMED = 0


@dataclass(frozen=True)
class Inventory:
    identity: str
    """The history's."""
    numbering: str
    """The one that gave out its last number."""
    is_whole: bool
    """Whether the model had learned nothing else."""
    next_number: int
    numbers: NDArray[np.int64]
    id_digests: NDArray[np.int64]
    """So that a sample can be found here after the history has lost it."""
    codes: NDArray[np.int32]
    """Each sample's place in `labels`."""
    labels: list[TargetKey | None]
    """None is for samples that had been dropped, and had left traces."""
    next_write: int = 1
    dropped_writes: list[int] = field(default_factory=list)
    stale_from: int | None = 0
    """As in the history's state. The defaults are those of format 2, which recorded no writes."""
    was_rebuilding: bool = False

    @property
    def has_writes(self) -> bool:
        return self.next_write > 1

    @classmethod
    def of(cls, samples: Iterable[Row], **header: Any) -> Self:
        """There may be millions of samples, so none is kept."""
        stale_from = header["stale_from"] or math.inf
        places: dict[TargetKey | None, int] = {}
        rows = (
            (number, digest_of(id_) if id_ else UNNAMED, places.setdefault(label, len(places)))
            for number, id_, label, position, _ in samples
            if label is not None or position >= stale_from
        )
        table = np.fromiter(rows, _ROW)
        columns: dict[str, Any] = {name: table[name].copy() for name in _ROW.names or ()}
        return cls(**header, **columns, labels=list(places))

    def learned(self) -> Iterator[tuple[int, TargetKey]]:
        """Each number with its label."""
        for number, code in zip(self.numbers, self.codes, strict=True):
            if (label := self.labels[code]) is not None:
                yield int(number), label

    def numbers_named(self, ids: list[str]) -> list[int]:
        automatic = [number for number in map(number_in, ids) if number is not None]
        is_automatic = (self.id_digests == UNNAMED) & np.isin(self.numbers, automatic)
        is_named = np.isin(self.id_digests, np.array([*map(digest_of, ids)], np.int64))
        return list(self.numbers[is_automatic | is_named].tolist())

    def count_among(self, numbers: list[int]) -> int:
        return int(np.isin(np.array(numbers, np.int64), self.numbers).sum())
