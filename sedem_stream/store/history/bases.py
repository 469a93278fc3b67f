"""Choosing a history's base, and the other checkpoints that are worth keeping.

The live model's own automatic checkpoints serve as bases, so sealing samples costs no learning.
Distances are measured in bytes: `written_at` maps a checkpoint's position to the bytes that had
been added to the history by then. The constants are judgements of disk against time.
"""

import math
from itertools import pairwise
from sqlite3 import Connection

# This table holds `written_at`. A row outlives its checkpoint's file.
SCHEMA = "CREATE TABLE marks (position INTEGER PRIMARY KEY, written INTEGER NOT NULL)"

# The oldest samples are sealed in steps of about this share of the capacity.
SEALED_SHARE = 1 / 4
# A checkpoint is not worth writing for less log than this.
MIN_CHECKPOINT_GAP_BYTES = 1 << 20
# The base moves only at a checkpoint, and by default this much log may come before the next.
HEADROOM_BYTES = 128 << 20
# A rebuild starts from the last checkpoint before its oldest edit. The gap between two that are
# kept may be this many times the newer one's age, or this share of the history if that is more.
# That keeps about three more checkpoints.
GAP_PER_AGE = 3
MIN_GAP_SHARE = 1 / 16


def max_checkpoint_gap_bytes(capacity: int) -> float:
    """Return how much log may pass between two checkpoints, if the capacity is to hold."""
    if not capacity:
        return math.inf
    return max(SEALED_SHARE * capacity, MIN_CHECKPOINT_GAP_BYTES)


def choose(written_at: dict[int, int], written: int, capacity: int) -> list[int]:
    """Return the position of the new base, and then those of the checkpoints to become bases later.

    `written_at` has the present base and each candidate after it. `written` is the total by now.

    >>> written_at = {position: position << 20 for position in range(1, 20)}
    >>> choose(written_at, 20 << 20, 16 << 20)
    [8, 12, 16]
    >>> choose({1: 0, 2: 1000}, 2000, 1 << 20)  # The history is far from full.
    [1]
    """
    base, *candidates = sorted(written_at)
    headroom = min(max_checkpoint_gap_bytes(capacity), HEADROOM_BYTES, capacity / 2)
    for position in candidates:
        if written - written_at[base] > capacity - headroom:
            base = position
    kept = [base]
    for position in candidates:
        if written_at[position] - written_at[kept[-1]] >= SEALED_SHARE * capacity:
            kept.append(position)
    return kept


def rebuild_starts(written_at: dict[int, int], written: int) -> list[int]:
    """Return the checkpoints after the base that are worth keeping for rebuilds to start from.

    >>> rebuild_starts({position: position for position in range(100)}, 100)
    [99, 93, 72]
    """
    positions = sorted(written_at, reverse=True)
    base = positions[-1]
    min_gap = MIN_GAP_SHARE * (written - written_at[base])
    kept: list[int] = []
    for position, next_older in pairwise(positions):
        if kept:
            last_kept = written_at[kept[-1]]
            gap_without_it = last_kept - written_at[next_older]
            allowed_gap = max(GAP_PER_AGE * (written - last_kept), min_gap)
            if gap_without_it <= allowed_gap:
                continue
        kept.append(position)
    return kept


def set_written_bytes(connection: Connection, position: int, written: int) -> None:
    connection.execute("REPLACE INTO marks VALUES (?, ?)", (position, written))


def read_written_bytes(connection: Connection, base: int) -> dict[int, int]:
    """Read `written_at`, from the base on."""
    return dict(connection.execute("SELECT * FROM marks WHERE position >= ?", (base,)))


def written_bytes_at(connection: Connection, position: int) -> int:
    query = "SELECT written FROM marks WHERE position = ?"
    return int(connection.execute(query, (position,)).fetchone()[0])


def drop_written_bytes(connection: Connection, before: int) -> None:
    connection.execute("DELETE FROM marks WHERE position < ?", (before,))
