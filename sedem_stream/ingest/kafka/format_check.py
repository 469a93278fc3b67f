"""A run moves no offset until it has taken a message, and fails if it refuses them all.

Messages that cannot even be read are only counted meanwhile, so that a topic in another format is
not copied to the dead letters. They are read again, and refused in earnest, once a good one comes.
"""

from collections.abc import Iterable

from sedem_stream.errors import Refusal
from sedem_stream.ingest.kafka.messages import Entry, Kind

# A run that follows its topic waits for more after fewer, since those may be mere accidents.
FEWEST_TO_STOP = 10


class Probation:
    def __init__(self) -> None:
        self.refused = 0
        self.is_skimming = True
        """No message so far could be read."""
        self.cause = ""
        """Why the first was refused."""
        self._tombstones = 0
        self._has_passed = False

    @property
    def holds_offsets(self) -> bool:
        return self.refused > 0 and not self._has_passed

    def skim(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry.kind is Kind.BAD:
                self.refuse(entry.fault)
            elif entry.kind is Kind.TOMBSTONE:
                self._tombstones += 1
            else:
                self.is_skimming = False
                return
        # A tombstone is the same in any format, so a few say nothing of the others.
        if self._tombstones >= self.refused > 0:
            self.is_skimming = False

    def restart(self) -> None:
        """Forget the messages that are about to be read again."""
        self.refused = self._tombstones = 0

    def refuse(self, cause: str) -> None:
        self.cause = self.cause if self.refused else cause
        self.refused += 1

    def accept(self) -> None:
        self._has_passed = True
        self.is_skimming = False

    def judge(self, topic: str, *, is_final: bool) -> None:
        """Call it at the topic's end."""
        if self.holds_offsets and (is_final or self.refused >= FEWEST_TO_STOP):
            raise Refusal(
                f"every message of topic {topic} was refused ({self.refused:,}), so no offset "
                f"has moved; the first because {self.cause}"
            )
