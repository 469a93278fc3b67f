"""What a job notes beside each of its group's offsets, in the metadata that Kafka keeps with it."""

import json
from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Bookmark:
    reader: str = ""
    """Whom the messages are read for. The members of a group must agree on that."""
    written_at: float = 0.0
    epoch: int = -1
    """The leader's, of the message just before the offset. librdkafka finds truncation by it."""
    current_at: float | None = None
    """When the partition was last read to its end, or was begun."""

    @classmethod
    def parse(cls, metadata: str | None) -> Self:
        """Other tools leave it empty, or write something else."""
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
