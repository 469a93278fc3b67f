"""The rows that a model took under release 0.1.0, which kept no marks.

It sent a file under producers named after digests of the content, and the model still has those.
The next run of the file turns them into marks.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

Producers = Mapping[str, int]
"""How many batches each has sent."""

TABLE_BATCH_ROWS = 256
_as_json = json.JSONEncoder(default=str).encode


def table_rows(
    producers: Producers, label: str | None, rows: Iterable[tuple[dict[str, Any], bool]]
) -> Iterator[int]:
    """Each row comes with whether it has a label. `table-DIGEST-START` ended at that digest."""
    ranges = defaultdict[str, list[tuple[int, int]]](list)
    for name, batches in producers.items():
        kind, _, rest = name.partition("-")
        digest, _, first = rest.partition("-")
        if kind == "table" and first.isdecimal():
            ranges[digest].append((int(first), batches))
    running, labelled = hashlib.sha256(ascii((label, TABLE_BATCH_ROWS)).encode()), []
    for position, (row, has_label) in enumerate(rows if ranges else ()):
        running.update(_as_json(row).encode())
        if has_label:
            labelled.append(position)
        for start, batches in ranges.get(running.hexdigest(), ()):
            yield from _in_first_batches(labelled, start, TABLE_BATCH_ROWS, batches)


def archive_rows(
    producers: Producers, path: Path, arrays: tuple[Any, Any], batch_rows: int, labelled: list[int]
) -> Iterator[int]:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(ascii((*arrays, batch_rows)).encode())
    batches = producers.get(f"file-{digest.hexdigest()}", 0)
    return _in_first_batches(labelled, 0, batch_rows, batches)


def has_file(producers: Producers, kind: str, place: bytes, x: bytes | str) -> bool:
    """`place` is the file's path within its folder."""
    digest = hashlib.sha256(place + b"\0" + (x if isinstance(x, bytes) else x.encode()))
    return f"{kind}-{digest.hexdigest()}" in producers


def _in_first_batches(labelled: list[int], start: int, size: int, batches: int) -> Iterator[int]:
    """A stretch of `size` rows made a batch if any of them had a label."""
    positions = (position for position in labelled if position >= start)
    stretches = groupby(positions, key=lambda position: (position - start) // size)
    for _, (_, stretch) in zip(range(batches), stretches, strict=False):
        yield from stretch
