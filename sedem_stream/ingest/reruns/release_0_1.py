"""The migration of what release 0.1.0 stored about the files that it taught.

That release kept no marks. It sent a file under producers named after digests of the content, and
the model has stored how many batches each producer sent. The next run of the file finds those rows
here, and stores their marks.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from pathlib import Path
from typing import Any

Producers = Mapping[str, int]
"""The number of batches that each producer has sent."""

TABLE_BATCH_ROWS = 256
_as_json = json.JSONEncoder(default=str).encode


def table_rows(
    producers: Producers, label: str | None, rows: Iterable[tuple[dict[str, Any], bool]]
) -> Iterator[int]:
    """Yield the positions of the taught rows. Each of `rows` comes with whether it has a label.

    The producer `table-DIGEST-START` sent the rows from position START up to the one at which the
    running digest of the file was DIGEST.
    """
    ranges = defaultdict[str, list[tuple[int, int]]](list)
    for name, batches in producers.items():
        kind, _, rest = name.partition("-")
        digest, _, first = rest.partition("-")
        if kind == "table" and first.isdecimal():
            ranges[digest].append((int(first), batches))
    if not ranges:
        return

    running = hashlib.sha256(ascii((label, TABLE_BATCH_ROWS)).encode())
    labelled = []
    for position, (row, has_label) in enumerate(rows):
        running.update(_as_json(row).encode())
        if has_label:
            labelled.append(position)
        for start, batches in ranges.get(running.hexdigest(), ()):
            yield from _in_first_batches(labelled, start, TABLE_BATCH_ROWS, batches)


def npz_rows(
    producers: Producers, path: Path, arrays: tuple[Any, Any], batch_rows: int, labelled: list[int]
) -> Iterator[int]:
    """Yield the positions of the taught rows, of an archive whose `labelled` rows were sent."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(ascii((*arrays, batch_rows)).encode())
    batches = producers.get(f"file-{digest.hexdigest()}", 0)
    return _in_first_batches(labelled, 0, batch_rows, batches)


def has_file(producers: Producers, kind: str, relative_path: bytes, x: bytes | str) -> bool:
    """Say whether a photo or a text in a folder was taught. Each had a producer of its own."""
    content = x if isinstance(x, bytes) else x.encode()
    digest = hashlib.sha256(relative_path + b"\0" + content)
    return f"{kind}-{digest.hexdigest()}" in producers


def _in_first_batches(labelled: list[int], start: int, size: int, batches: int) -> Iterator[int]:
    """Yield the positions in the first batches. Each `size` rows made one, if any had a label."""
    positions = (position for position in labelled if position >= start)
    stretches = groupby(positions, key=lambda position: (position - start) // size)
    for _, stretch in islice(stretches, batches):
        yield from stretch
