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
    if not ids or not (row := connection.execute("SELECT bits FROM sealed").fetchone()):
        return set()
    places, masks = _places(ids, len(row[0]))
    is_set = np.frombuffer(row[0], np.uint8)[places] & masks
    return {ids[place] for place in np.flatnonzero(is_set.all(1))}


def _places(ids: list[str], size: int) -> tuple[NDArray[np.uint32], NDArray[np.uint8]]:
    """For each id and hash, a byte and the mask of one of its bits."""
    digests = (hashlib.blake2b(id_.encode(), digest_size=4 * HASHES).digest() for id_ in ids)
    hashes = np.frombuffer(b"".join(digests), "<u4").reshape(-1, HASHES)
    return (hashes // 8 % size).astype(np.uint32), (1 << hashes % 8).astype(np.uint8)
