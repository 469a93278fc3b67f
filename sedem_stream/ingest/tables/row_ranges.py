"""A table that grows at its end, as the ranges of rows in which it was taught.

The daemon knows which ranges a model has learned, but only by their names. A ledger on the client's
side lists those names, and so tells where to cut. A name is a digest of the rows, so without the
ledger old rows may be taught again, but a new row is never skipped.
"""

import hashlib
import json
import re
from dataclasses import dataclass

from sedem_stream.ingest.source import ReadOptions

_AS_JSON = json.JSONEncoder(default=str).encode


@dataclass(frozen=True)
class RowRange:
    start: int
    stop: int
    digest: str
    """Of all the table's rows up to `stop`."""

    @property
    def name(self) -> str:
        return f"table-{self.digest}-{self.start}"


class RowRanges:
    """It is given the rows as they are checked, which spares a pass over the table."""

    def __init__(self, choices: object, options: ReadOptions) -> None:
        """`choices` are all else that decides the table's batches."""
        self._options, self._starts = options, _read_ledger(options)
        self._running, self._rows = hashlib.sha256(ascii(choices).encode()), 0
        self._by_stop: dict[int, RowRange] = {}

    def add(self, row: object) -> None:
        self._rows += 1
        self._running.update(_AS_JSON(row).encode())
        start = self._starts.get(digest := self._running.hexdigest())
        if start is not None and (start == 0 or start in self._by_stop):
            self._by_stop[self._rows] = RowRange(start, self._rows, digest)

    def covering(self) -> list[RowRange]:
        """The ranges that cover the rows. A new one goes into the ledger."""
        by_stop, stop = self._by_stop, self._rows
        if stop not in by_stop:
            by_stop[stop] = RowRange(max(by_stop, default=0), stop, self._running.hexdigest())
            _add_to_ledger(by_stop[stop], self._options)
        # Followed back from the end, so that a head of the table that is taught later cuts nothing.
        ranges = [by_stop[stop]]
        while ranges[-1].start:
            ranges.append(by_stop[ranges[-1].start])
        return ranges[::-1]


def _read_ledger(options: ReadOptions) -> dict[str, int]:
    """Each known range's start, by its digest."""
    try:
        text = options.ledger.read_text() if options.ledger else ""
    except OSError:  # Absent so far. Any other cause is reported when it is written.
        return {}
    return {digest: int(start) for digest, start in re.findall(r"table-(\w+)-(\d+)\n", text)}


def _add_to_ledger(row_range: RowRange, options: ReadOptions) -> None:
    if options.ledger is None:
        return
    try:
        options.ledger.parent.mkdir(parents=True, exist_ok=True)
        with options.ledger.open("a") as file:
            file.write(f"{row_range.name}\n")
    except OSError as error:
        options.note(
            f"cannot write {options.ledger} ({error.strerror}), "
            "so if rows are added to the table, these will be taught again"
        )
