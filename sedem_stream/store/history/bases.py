"""Which checkpoint a history begins from, and which it keeps to begin from later.

The live model's own checkpoints serve, so that sealing samples costs no learning.
"""

import math
from itertools import pairwise
from sqlite3 import Connection

# A mark has the bytes written up to a checkpoint, and outlives the checkpoint's file.
SCHEMA = "CREATE TABLE marks (position INTEGER PRIMARY KEY, written INTEGER NOT NULL)"

# The oldest samples leave in stretches of about this share of the capacity.
STRETCH = 1 / 4
# But a checkpoint is not worth writing for less log than this.
LEAST_STRETCH_BYTES = 1 << 20
# The base moves at checkpoints, and by default this much log may come before the next.
HEADROOM_BYTES = 128 << 20
# A rebuild starts from the last checkpoint before its oldest edit. The gap between two is kept to
# this many times the newer one's age, or this share of the history, which takes about three more.
GAP_PER_AGE, LEAST_GAP = 3, 1 / 16


def stretch_bytes(capacity: int) -> float:
    """The most log that may pass between two checkpoints, for the capacity to hold."""
    return max(STRETCH * capacity, LEAST_STRETCH_BYTES) if capacity else math.inf


def choose(marks: dict[int, int], written: int, capacity: int) -> list[int]:
    """The new base, and then those to keep for later.

    `marks` has the bytes written up to the present base, and up to each candidate after it.

    >>> marks = {position: position << 20 for position in range(1, 20)}
    >>> choose(marks, 20 << 20, 16 << 20)
    [8, 12, 16]
    >>> choose({1: 0, 2: 1000}, 2000, 1 << 20)  # Small, but far from full.
    [1]
    """
    base, *candidates = sorted(marks)
    room = capacity - min(stretch_bytes(capacity), HEADROOM_BYTES, capacity / 2)
    for position in candidates:
        if written - marks[base] > room:
            base = position
    kept = [base]
    for position in candidates:
        if marks[position] - marks[kept[-1]] >= STRETCH * capacity:
            kept.append(position)
    return kept


def shortcuts(marks: dict[int, int], written: int) -> list[int]:
    """Return the checkpoints after the base that are worth keeping for rebuilds to start from.

    >>> shortcuts({position: position for position in range(100)}, 100)
    [99, 93, 72]
    """
    positions = sorted(marks, reverse=True)
    least_gap = LEAST_GAP * (written - marks[positions[-1]])
    kept: list[int] = []
    for position, older in pairwise(positions):
        if kept:
            newer = marks[kept[-1]]
            if newer - marks[older] <= max(GAP_PER_AGE * (written - newer), least_gap):
                continue
        kept.append(position)
    return kept


def mark(connection: Connection, position: int, written: int) -> None:
    connection.execute("REPLACE INTO marks VALUES (?, ?)", (position, written))


def marks(connection: Connection, base: int) -> dict[int, int]:
    return dict(connection.execute("SELECT * FROM marks WHERE position >= ?", (base,)))


def written_at(connection: Connection, position: int) -> int:
    query = "SELECT written FROM marks WHERE position = ?"
    return int(connection.execute(query, (position,)).fetchone()[0])


def drop_marks(connection: Connection, before: int) -> None:
    connection.execute("DELETE FROM marks WHERE position < ?", (before,))
