"""The samples and the writes that a history had at one moment. A named checkpoint carries one.

A rollback compares it with the present history, and a delete finds the checkpoints that hold a
sample by it.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sedem_client.targets import TargetKey
from sedem_stream.store.automatic_ids import automatic_number
from sedem_stream.store.history import numberings
from sedem_stream.store.history.digests import digest_of
from sedem_stream.store.history.frozen import FrozenIndex, FrozenSample
from sedem_stream.store.history.history import History

_COLUMNS = np.dtype([("numbers", np.int64), ("id_digests", np.int64), ("codes", np.int32)])
# This stands in for the digest of an automatic id.
NO_ID_DIGEST = 0


@dataclass(frozen=True)
class Inventory:
    """A history's samples, as parallel arrays, and parts of its `HistoryState`.

    The fields' names are stored. Their defaults are for format 2, which recorded no writes.
    """

    identity: str
    numbering: str
    """The numbering that gave out the last number (see `numberings.py`)."""
    is_whole: bool
    """Whether the model had learned no samples but these."""
    next_number: int
    numbers: NDArray[np.int64]
    id_digests: NDArray[np.int64]
    """The digests of the ids, by which a sample is found here after the history has lost it."""
    codes: NDArray[np.int32]
    """The index of each sample's label in `labels`."""
    labels: list[TargetKey | None]
    """None is the label of dormant samples that had left traces in the model."""
    next_write: int = 1
    dropped_writes: list[int] = field(default_factory=list)
    stale_from: int | None = 0
    was_rebuilding: bool = False

    @property
    def has_writes(self) -> bool:
        return self.next_write > 1

    @classmethod
    def of(cls, samples: Iterable[FrozenSample], **header: Any) -> Self:
        """Pack samples into arrays. There may be millions, so they are never held in a list."""
        stale_from = header["stale_from"] or math.inf
        code_of: dict[TargetKey | None, int] = {}

        def rows() -> Iterator[tuple[int, int, int]]:
            for sample in samples:
                if sample.label is not None or sample.position >= stale_from:
                    id_digest = digest_of(sample.id) if sample.id else NO_ID_DIGEST
                    yield sample.number, id_digest, code_of.setdefault(sample.label, len(code_of))

        table = np.fromiter(rows(), _COLUMNS)
        columns: dict[str, Any] = {name: table[name].copy() for name in _COLUMNS.names or ()}
        return cls(**header, **columns, labels=list(code_of))

    def learned(self) -> Iterator[tuple[int, TargetKey]]:
        """Yield the number and the label of each sample that counted."""
        for number, code in zip(self.numbers, self.codes, strict=True):
            label = self.labels[code]
            if label is not None:
                yield int(number), label

    def numbers_of(self, ids: list[str]) -> list[int]:
        """Return the numbers of the samples that have any of these ids."""
        automatic = [number for number in map(automatic_number, ids) if number is not None]
        is_automatic = (self.id_digests == NO_ID_DIGEST) & np.isin(self.numbers, automatic)
        is_named = np.isin(self.id_digests, np.array([*map(digest_of, ids)], np.int64))
        return list(self.numbers[is_automatic | is_named].tolist())

    def count_among(self, numbers: list[int]) -> int:
        return int(np.isin(np.array(numbers, np.int64), self.numbers).sum())

    def is_ancestor_of(self, history: History) -> bool:
        """Say whether each number here stands for the same sample in `history`."""
        state = history.state
        if self.identity != state.identity or self.next_number > state.next_number:
            return False
        return numberings.before(history.database, self.next_number) == self.numbering


def take_inventory(history: History) -> Callable[[], Inventory | None]:
    """Freeze this moment's inventory, and return a function by which another thread reads it.

    Call that function once, before any rebuild ends. It returns None if there is no history.
    """
    with history.database.transaction():
        state = history.state
        if not state.is_kept:
            return lambda: None
        numbers = range(history.index.first_number(state.next_number), state.next_number)
        return partial(
            Inventory.of,
            FrozenIndex(history.database).read_once(numbers),
            identity=state.identity,
            numbering=numberings.before(history.database, state.next_number),
            is_whole=history.is_whole,
            next_number=state.next_number,
            next_write=state.next_write,
            dropped_writes=sorted(history.writes.dropped()),
            stale_from=state.stale_from,
            was_rebuilding=state.is_rebuild_due,
        )


def holds_erased_samples(inventory: Inventory | None, history: History) -> bool:
    """Say whether any of a checkpoint's samples has been deleted since."""
    if inventory is None or inventory.identity != history.state.identity:
        return False
    return inventory.count_among(history.index.erased_numbers()) > 0


def may_hold_erased_base(inventory: Inventory | None, history: History) -> bool:
    """Say whether a checkpoint may hold sealed samples that a forced rebuild has erased since."""
    state = history.state
    if inventory is None:
        return state.base_erased > 0
    return inventory.identity == state.identity and inventory.next_write <= state.base_erased
