"""Lines of UTF-8 text, from a file that can be read again or a pipe that may never end."""

import codecs
import io
import select
from collections import deque
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.ingest.compression import open_bytes

BLOCK_BYTES = 1 << 16
# A vector of the greatest width takes a hundredth of this.
LONGEST_LINE = 1 << 24
# Enough to see past a title, and to tell the separator.
OPENING_LINES = 100
# A pipe that is silent for this long has what came so far sent on.
PAUSE_SECONDS = 0.3


class Lines:
    def __init__(self, name: str, origin: Path | bytes | io.BufferedIOBase) -> None:
        self.name = name
        self._origin = origin
        self._unread = deque[str]()
        """A pipe's lines that have arrived, and have not been yielded."""
        self._pipe = (
            None if isinstance(origin, Path | bytes) else self._decode(origin, self._unread)
        )
        self.opening: list[str] = []
        """The first lines, which iterating also yields."""
        filled = 0
        for line in self._pipe or self:
            self.opening.append(line)
            filled += bool(line.strip())
            has_row = filled > 1 or line.lstrip().startswith("{")
            if filled == OPENING_LINES or (has_row and self.is_paused()):
                break
        if self._pipe:
            self._unread.extendleft(reversed(self.opening))

    def __iter__(self) -> Iterator[str]:
        origin = self._origin
        if isinstance(origin, Path | bytes):
            with open_bytes(origin) if isinstance(origin, Path) else io.BytesIO(origin) as file:
                # With lines of its own, so that two readings of a file may take turns.
                yield from self._decode(file, deque())
        elif self._pipe:
            yield from chain(_drained(self._unread), self._pipe)

    def is_paused(self) -> bool:
        """Whether the next line has yet to be written."""
        if isinstance(self._origin, Path | bytes) or self._unread or self._origin.seekable():
            return False
        return not select.select([self._origin], [], [], PAUSE_SECONDS)[0]

    def _decode(self, stream: io.BufferedIOBase, unread: deque[str]) -> Iterator[str]:
        # TextIOWrapper would hide whether it holds more lines, which `is_paused` must know.
        utf8 = codecs.getincrementaldecoder("utf-8-sig")()
        decoder, rest, block = io.IncrementalNewlineDecoder(utf8, translate=True), "", b"more"
        while block:
            block = stream.read1(BLOCK_BYTES)
            try:
                *whole, start = decoder.decode(block, final=not block).split("\n")
            except UnicodeError:
                raise InvalidInput(f"{self.name} is not UTF-8 text; save it as CSV UTF-8") from None
            for line in whole:
                unread.append(f"{rest}{line}\n")
                rest = ""
            if len(rest := rest + start) > LONGEST_LINE:
                raise LimitExceeded(f"{self.name} has a line of over {LONGEST_LINE} characters")
            if rest and not block:
                unread.append(rest)
            yield from _drained(unread)


def _drained(lines: deque[str]) -> Iterator[str]:
    while lines:
        yield lines.popleft()
