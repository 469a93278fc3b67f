"""The ids of the sealed samples, in a Bloom filter, whose size does not grow.

The filter never misses an id. As it fills, it takes ever more unknown ids for sealed ones. That is
the safe mistake: a caller is never told that a sample is absent while the model holds it.
"""

import hashlib
from sqlite3 import Connection

import numpy as np
from numpy.typing import NDArray

from sedem_stream.store.database import Database

SCHEMA = "CREATE TABLE sealed (bits BLOB NOT NULL)"
HASHES = 4
# The filter takes this share of the history's capacity, within the two bounds.
SHARE_OF_CAPACITY = 1 / 128
MIN_BYTES = 1 << 17
MAX_BYTES = 1 << 24


def add(connection: Connection, ids: list[str], capacity: int) -> None:
    if not ids:
        return
    if row := connection.execute("SELECT bits FROM sealed").fetchone():
        bits = np.frombuffer(row[0], np.uint8).copy()
    else:
        size = min(max(int(SHARE_OF_CAPACITY * capacity), MIN_BYTES), MAX_BYTES)
        bits = np.zeros(size, np.uint8)
    offsets, masks = _bits_of(ids, len(bits))
    np.bitwise_or.at(bits, offsets, masks)
    connection.execute("DELETE FROM sealed")
    connection.execute("INSERT INTO sealed VALUES (?)", (bits.tobytes(),))


def clear(database: Database) -> None:
    with database.transaction() as connection:
        connection.execute("DELETE FROM sealed")


def among(connection: Connection, ids: list[str]) -> set[str]:
    """Return the ids that the filter has.

    Every write with ids calls this, so it reads a byte or two for each id, not the whole filter.
    """
    stored = connection.execute("SELECT rowid FROM sealed").fetchone()
    if stored is None:
        return set()
    with connection.blobopen("sealed", "bits", stored[0], readonly=True) as bits:
        offsets, masks = _bits_of(ids, len(bits))
        rows = np.arange(len(ids))
        for hash_ in range(HASHES):
            found = np.array([bits[offset] for offset in offsets[rows, hash_].tolist()], np.uint8)
            is_set = (found & masks[rows, hash_]) != 0
            rows = rows[is_set]
    return {ids[row] for row in rows}


def _bits_of(ids: list[str], size: int) -> tuple[NDArray[np.uint32], NDArray[np.uint8]]:
    """Return, for each id and hash, the offset of a byte and the mask of one of its bits."""
    digests = (hashlib.blake2b(id_.encode(), digest_size=4 * HASHES).digest() for id_ in ids)
    hashes = np.frombuffer(b"".join(digests), "<u4").reshape(-1, HASHES)
    return (hashes // 8 % size).astype(np.uint32), (1 << hashes % 8).astype(np.uint8)
