"""The ids of samples that have left a history, in a Bloom filter, so that the disk stays flat.

It never misses one. As it fills, it takes ever more unknown ids for sealed ones, which is the safe
mistake: a caller is not told that a sample is absent while the model holds it.
"""

import hashlib
from sqlite3 import Connection

import numpy as np
from numpy.typing import NDArray

SCHEMA = "CREATE TABLE sealed (bits BLOB NOT NULL)"
HASHES = 4
# Its size, as a share of the history's capacity and in bytes.
SHARE, LEAST_BYTES, MOST_BYTES = 1 / 128, 1 << 17, 1 << 24


def add(connection: Connection, ids: list[str], capacity: int) -> None:
    if not ids:
        return
    size = min(max(int(SHARE * capacity), LEAST_BYTES), MOST_BYTES)
    (stored,) = connection.execute("SELECT bits FROM sealed").fetchone() or [bytes(size)]
    bits = np.frombuffer(stored, np.uint8).copy()
    np.bitwise_or.at(bits, *_places(ids, len(bits)))
    connection.execute("DELETE FROM sealed")
    connection.execute("INSERT INTO sealed VALUES (?)", (bits.tobytes(),))


def among(connection: Connection, ids: list[str]) -> set[str]:
    """Every write with ids asks, so this reads a byte or two for each, and not the whole filter."""
    if not (row := connection.execute("SELECT rowid FROM sealed").fetchone()):
        return set()
    with connection.blobopen("sealed", "bits", row[0], readonly=True) as bits:
        places, masks = _places(ids, len(bits))
        rows = np.arange(len(ids))
        for each in range(HASHES):
            found = np.array([bits[place] for place in places[rows, each].tolist()], np.uint8)
            rows = rows[found & masks[rows, each] != 0]
    return {ids[row] for row in rows}


def _places(ids: list[str], size: int) -> tuple[NDArray[np.uint32], NDArray[np.uint8]]:
    """For each id and hash, a byte and the mask of one of its bits."""
    digests = (hashlib.blake2b(id_.encode(), digest_size=4 * HASHES).digest() for id_ in ids)
    hashes = np.frombuffer(b"".join(digests), "<u4").reshape(-1, HASHES)
    return (hashes // 8 % size).astype(np.uint32), (1 << hashes % 8).astype(np.uint8)
