"""What a job notes beside each of its group's offsets, in the metadata that Kafka keeps with it."""

import json
from dataclasses import dataclass, replace
from typing import Self

NO_EPOCH = -1


@dataclass(frozen=True)
class Bookmark:
    """An offset's metadata. Its fields' names are stored in Kafka, and so must not change."""

    reader: str = ""
    """What the messages are read for. The members of a group must agree on that."""
    written_at: float = 0.0
    epoch: int = NO_EPOCH
    """The leader's epoch of the message before the offset, by which truncation is found."""
    current_at: float | None = None
    """When the partition was last read to its end, or was begun."""

    @classmethod
    def parse(cls, metadata: str | None) -> Self:
        """Read an offset's metadata. What other tools have written there gives the defaults."""
        try:
            found = cls(**json.loads(metadata or "{}"))
            return replace(
                found,
                written_at=float(found.written_at),
                epoch=int(found.epoch),
                current_at=found.current_at and float(found.current_at),
            )
        except (TypeError, ValueError):
            return cls()

    def __str__(self) -> str:
        return json.dumps(vars(self))
