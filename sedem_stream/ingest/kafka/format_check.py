"""The check that a job can use its topic at all, before it moves any offset.

Until one message can be read, the others are only counted, so that a topic in another format is
not copied whole to the dead letters. They are read again, and refused, once a good one comes.
"""

from collections.abc import Iterable

from sedem_stream.errors import Refusal
from sedem_stream.ingest.kafka.messages import MessageKind, ParsedMessage

# A job that follows its topic waits for more after fewer refusals, which may be mere accidents.
FEWEST_REFUSALS_TO_STOP = 10


class FormatCheck:
    def __init__(self) -> None:
        self.refused = 0
        self.first_cause = ""
        self.has_found_readable = False
        self._tombstones = 0
        self._has_accepted = False

    @property
    def holds_offsets(self) -> bool:
        """Whether messages have been refused, and the daemon has yet to accept any."""
        return self.refused > 0 and not self._has_accepted

    def scan(self, messages: Iterable[ParsedMessage]) -> None:
        """Count the messages up to the first readable one."""
        for message in messages:
            if message.kind is MessageKind.UNREADABLE:
                self.count_refusal(message.fault)
            elif message.kind is MessageKind.TOMBSTONE:
                self._tombstones += 1
            else:
                self.has_found_readable = True
                return
        # A tombstone is the same in any format, so a few say nothing of the others.
        if self._tombstones >= self.refused > 0:
            self.has_found_readable = True

    def reset_counts(self) -> None:
        """Forget the messages that are about to be read again."""
        self.refused = 0
        self._tombstones = 0

    def count_refusal(self, cause: str) -> None:
        if not self.refused:
            self.first_cause = cause
        self.refused += 1

    def count_acceptance(self) -> None:
        self._has_accepted = True
        self.has_found_readable = True

    def refuse_if_all_failed(self, topic: str, *, is_final: bool) -> None:
        """At the topic's end, stop a job that has refused every message."""
        if self.holds_offsets and (is_final or self.refused >= FEWEST_REFUSALS_TO_STOP):
            raise Refusal(
                f"every message of topic {topic} was refused ({self.refused:,}), so no offset "
                f"has moved; the first because {self.first_cause}"
            )
