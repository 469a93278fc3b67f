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
MOST_LINE_CHARACTERS = 1 << 24
# These are enough to see past a title, and to tell the delimiter.
OPENING_LINES = 100
# Once a pipe has been silent for this long, the rows that have come are sent on.
PAUSE_SECONDS = 0.3


class Lines:
    """An iterable of lines. A file or some bytes start again for each iteration, but a pipe not."""

    def __init__(self, name: str, origin: Path | bytes | io.BufferedIOBase) -> None:
        self.name = name
        self._origin = origin
        self._unread = deque[str]()
        """A pipe's lines that have arrived, and have not been yielded."""
        self._piped_lines = None
        if not isinstance(origin, Path | bytes):
            self._piped_lines = self._decode(origin, self._unread)
        self.opening = self._read_opening()
        """The first lines, which iterating also yields."""
        if self._piped_lines:
            self._unread.extendleft(reversed(self.opening))

    def __iter__(self) -> Iterator[str]:
        origin = self._origin
        if isinstance(origin, Path | bytes):
            with open_bytes(origin) if isinstance(origin, Path) else io.BytesIO(origin) as file:
                # Each iteration has a queue of its own, so that two of them may take turns.
                yield from self._decode(file, deque())
        elif self._piped_lines:
            yield from chain(_drained(self._unread), self._piped_lines)

    def is_paused(self) -> bool:
        """Say whether a pipe's next line has yet to be written, after a short wait for it."""
        if isinstance(self._origin, Path | bytes) or self._unread or self._origin.seekable():
            return False
        readable, _, _ = select.select([self._origin], [], [], PAUSE_SECONDS)
        return not readable

    def _read_opening(self) -> list[str]:
        """Read the first lines. Of a pipe that pauses, a header and one row are enough."""
        opening = []
        filled_lines = 0
        for line in self._piped_lines or self:
            opening.append(line)
            filled_lines += bool(line.strip())
            has_row = filled_lines > 1 or line.lstrip().startswith("{")
            if filled_lines == OPENING_LINES or (has_row and self.is_paused()):
                break
        return opening

    def _decode(self, stream: io.BufferedIOBase, unread: deque[str]) -> Iterator[str]:
        """Yield a stream's lines, and keep those that are decoded but not yielded in `unread`."""
        # TextIOWrapper would hide whether it holds more lines, which `is_paused` must know.
        utf8 = codecs.getincrementaldecoder("utf-8-sig")()
        decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
        unfinished = ""
        is_at_end = False
        while not is_at_end:
            block = stream.read1(BLOCK_BYTES)
            is_at_end = not block
            try:
                *line_ends, next_start = decoder.decode(block, final=is_at_end).split("\n")
            except UnicodeError:
                raise InvalidInput(f"{self.name} is not UTF-8 text; save it as CSV UTF-8") from None
            for line_end in line_ends:
                unread.append(f"{unfinished}{line_end}\n")
                unfinished = ""
            unfinished += next_start
            if len(unfinished) > MOST_LINE_CHARACTERS:
                raise LimitExceeded(
                    f"{self.name} has a line of over {MOST_LINE_CHARACTERS} characters"
                )
            if unfinished and is_at_end:
                unread.append(unfinished)
            yield from _drained(unread)


def _drained(lines: deque[str]) -> Iterator[str]:
    while lines:
        yield lines.popleft()
