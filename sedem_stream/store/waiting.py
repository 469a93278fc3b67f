"""Waiting inputs: those that were predicted with an id, and are kept until their label comes."""

import math
import random
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sedem_client.batch import INPUT, Batch
from sedem_stream.errors import LimitExceeded
from sedem_stream.features.inputs import Schema
from sedem_stream.features.inputs.counts import CountsLayout
from sedem_stream.store import waiting_columns
from sedem_stream.store.columns import without_blank_columns
from sedem_stream.store.database import Database, has_table
from sedem_stream.store.format.codec import dumps, loads
from sedem_stream.store.waiting_columns import ColumnNameReader, ColumnNames

# A table takes this much for each cell, missing or not: a number and a category's code.
CELL_BYTES = 12
# `draw` mixes in this many older inputs for each of the latest ones.
OLDER_PER_LATEST = 3
# It shuffles all the inputs if they are at most this many times as many as it is to draw.
MAX_SHUFFLED_RATIO = 16

# An empty table marks a file from which inputs have expired. A rebuild's new file starts without.
_EXPIRY_MARK = "inputs_have_expired"


@dataclass(frozen=True)
class Retention:
    """The limits on waiting inputs. Past any of them, the oldest inputs expire."""

    inputs: int
    size_bytes: int
    seconds: float


@dataclass(frozen=True)
class WaitingInput:
    arrival: int
    """The input's serial number. Unlike the caller's id, it is never used again."""
    sample: Batch
    """A batch of one."""


class WaitingInputs:
    def __init__(self, database: Database, retention: Retention) -> None:
        self._database = database
        self._retention = retention
        self.count = 0
        """The number of waiting inputs, as of the last `expire`."""
        self.expires_at = math.inf
        """The Unix time at which `expire` is next due."""

    def keep(self, ids: list[str], samples: Batch, schema: Schema | None = None) -> None:
        """Store inputs for a model with this `schema`, replacing any that have the same ids."""
        now = time.time()
        # The columns of a row of counts are its words, which must be erased with that row.
        is_sparse = bool(schema and isinstance(schema.fields.get(INPUT), CountsLayout))
        names = None if is_sparse else ColumnNames.of(samples)
        unnamed = names.removed_from(samples) if names else samples

        def rows() -> Iterator[tuple[str, float, bytes]]:
            for row, id_ in enumerate(ids):
                sample = unnamed[row : row + 1]
                if is_sparse:
                    sample = without_blank_columns(sample)
                stored = (names.key, sample) if names else sample
                yield id_, now, dumps(stored)

        with self._database.transaction() as connection:
            connection.executemany("DELETE FROM waiting WHERE id = ?", [(id_,) for id_ in ids])
            connection.executemany(
                "INSERT INTO waiting (id, received_at, sample) VALUES (?, ?, ?)", rows()
            )
            if names:
                names.store(connection)
            self.expire()

    def find(self, ids: list[str], max_bytes: int) -> dict[str, WaitingInput]:
        """Return the inputs that are waiting under these ids, or refuse if they are too large."""
        query = "SELECT arrival, sample FROM waiting WHERE id = ? AND received_at >= ?"
        oldest = time.time() - self._retention.seconds
        found = {}
        stored_bytes = 0
        with self._database.transaction() as connection:
            reader = ColumnNameReader(connection)
            for id_ in ids:
                for arrival, sample in connection.execute(query, (id_, oldest)).fetchall():
                    found[id_] = WaitingInput(arrival, reader.with_names(loads(sample)))
                    stored_bytes += len(sample)
                # Rows are learned as one table, which has the columns of them all.
                table_bytes = len(found) * len(reader.columns) * CELL_BYTES
                if max(stored_bytes + reader.bytes_read, table_bytes) > max_bytes:
                    raise LimitExceeded(
                        f"the inputs of these ids come to over {max_bytes} bytes; send fewer ids"
                    )
        return found

    def arrivals_of(self, ids: list[str]) -> dict[str, int]:
        """Return the arrival number of each id that has a waiting input."""
        query = "SELECT id, arrival FROM waiting WHERE id = ?"
        arrivals: dict[str, int] = {}
        with self._database.transaction() as connection:
            for id_ in ids:
                arrivals.update(connection.execute(query, (id_,)))
        return arrivals

    def draw(self, count: int, seed: int) -> list[int]:
        """Draw the arrivals of up to `count` inputs: a quarter the latest, and the rest at random.

        The two kinds are interleaved, so that a caller who stops early has the same mix.
        """
        newest_first = "SELECT arrival FROM waiting ORDER BY arrival DESC LIMIT ?"
        first_from = "SELECT min(arrival) FROM waiting WHERE arrival >= ?"
        generator = random.Random(seed)
        max_shuffled = MAX_SHUFFLED_RATIO * count
        latest_count = count // (1 + OLDER_PER_LATEST)
        with self._database.transaction():
            arrivals = self._database.column(newest_first, max_shuffled + 1)
            latest = arrivals[:latest_count]
            older = arrivals[latest_count:]
            if len(arrivals) > max_shuffled:
                oldest = self._database.value(first_from, 0)
                drawn = [generator.randint(oldest, older[0]) for _ in range(count)]
                older = [self._database.value(first_from, arrival) for arrival in drawn]
        generator.shuffle(older)

        mixed = []
        for index, arrival in enumerate(latest):
            start = OLDER_PER_LATEST * index
            mixed += [arrival, *older[start : start + OLDER_PER_LATEST]]
        return list(dict.fromkeys(mixed))

    def read(self, arrivals: Iterable[int]) -> Iterator[tuple[str, WaitingInput]]:
        """Yield the id and the input of each arrival that is still waiting."""
        query = "SELECT id, sample FROM waiting WHERE arrival = ?"
        for arrival in arrivals:
            with self._database.transaction() as connection:
                row = connection.execute(query, (arrival,)).fetchone()
                if row is None:
                    continue
                id_, stored = row
                sample = ColumnNameReader(connection).with_names(loads(stored))
            yield id_, WaitingInput(arrival, sample)

    def discard(self, arrivals: set[int]) -> None:
        with self._database.transaction() as connection:
            connection.executemany(
                "DELETE FROM waiting WHERE arrival = ?", [(arrival,) for arrival in arrivals]
            )

    def expire(self) -> None:
        """Drop the inputs that are past the retention limits."""
        try:
            self._drop_expired()
        except BaseException:
            # The disk may be full. Stay due, since nothing else makes an idle model try again.
            self.expires_at = time.time()
            raise

    def may_hold_expired_inputs(self) -> bool:
        """Say whether the unused parts of the file's pages may still hold expired inputs."""
        with self._database.transaction() as connection:
            return has_table(connection, _EXPIRY_MARK)

    def is_empty(self) -> bool:
        return not self._total()

    def _drop_expired(self) -> None:
        retention = self._retention
        with self._database.transaction() as connection:
            oldest = time.time() - retention.seconds
            before = self._total()
            connection.execute("DELETE FROM waiting WHERE received_at < ?", (oldest,))
            waiting_columns.drop_unused(connection)
            while connection.execute(
                "DELETE FROM waiting WHERE arrival = (SELECT min(arrival) FROM waiting) "
                "AND (SELECT inputs > ? OR bytes > ? FROM waiting_totals)",
                (retention.inputs, retention.size_bytes),
            ).rowcount:
                waiting_columns.drop_unused(connection)
            self.count = self._total()
            earliest = self._database.value("SELECT min(received_at) FROM waiting")
            self.expires_at = math.inf if earliest is None else earliest + retention.seconds
            if self.count < before:
                connection.execute(f"CREATE TABLE IF NOT EXISTS {_EXPIRY_MARK} (unused)")

    def _total(self) -> int:
        return int(self._database.value("SELECT inputs FROM waiting_totals"))
