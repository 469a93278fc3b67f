"""A table that grows at its end, as the runs of rows in which it was taught.

The daemon knows which runs a model has learned, but only by their names. A ledger on the client's
side lists those names, and so tells where to cut. A name is a digest of the rows, so without the
ledger old rows may be taught again, but a new row is never skipped.
"""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from sedem_stream.datasets.files.records import Record
from sedem_stream.datasets.files.source import Reading


@dataclass(frozen=True)
class Instalment:
    start: int
    stop: int
    digest: str
    """Of all the table's rows up to `stop`."""

    @property
    def name(self) -> str:
        return f"table-{self.digest}-{self.start}"


def instalments(records: Iterable[Record], choices: object, reading: Reading) -> list[Instalment]:
    """The runs that cover a table. `choices` are all else that decides its batches."""
    starts = _read_ledger(reading)
    running, stop = hashlib.sha256(ascii(choices).encode()), 0
    by_stop: dict[int, Instalment] = {}
    for stop, (_, row) in enumerate(records, 1):
        running.update(json.dumps(row, default=str).encode())
        digest = running.hexdigest()
        if digest in starts and (starts[digest] == 0 or starts[digest] in by_stop):
            by_stop[stop] = Instalment(starts[digest], stop, digest)
    if stop not in by_stop:
        by_stop[stop] = Instalment(max(by_stop, default=0), stop, running.hexdigest())
        _add_to_ledger(by_stop[stop], reading)
    # Followed back from the end, so that a head of the table that is taught later cuts nothing.
    runs = [by_stop[stop]]
    while runs[-1].start:
        runs.append(by_stop[runs[-1].start])
    return runs[::-1]


def _read_ledger(reading: Reading) -> dict[str, int]:
    """Each known run's start, by its digest."""
    try:
        text = reading.ledger.read_text() if reading.ledger else ""
    except OSError:  # Absent so far. Any other cause is reported when it is written.
        return {}
    return {digest: int(start) for digest, start in re.findall(r"table-(\w+)-(\d+)\n", text)}


def _add_to_ledger(run: Instalment, reading: Reading) -> None:
    if reading.ledger is None:
        return
    try:
        reading.ledger.parent.mkdir(parents=True, exist_ok=True)
        with reading.ledger.open("a") as file:
            file.write(f"{run.name}\n")
    except OSError as error:
        reading.tell(
            f"cannot write {reading.ledger} ({error.strerror}), "
            "so if rows are added to the table, these will be taught again"
        )
