"""The inputs of predictions whose labels are still to come."""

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

# What a table takes for each cell, missing or not.
CELL_BYTES = 12

# An empty table marks a file from which inputs have expired. A rebuild's new file starts without.
_EXPIRY_MARK = "inputs_have_expired"


@dataclass(frozen=True)
class Retention:
    """Past any of these, the oldest inputs go."""

    inputs: int
    size_bytes: int
    seconds: float


@dataclass(frozen=True)
class WaitingInput:
    arrival: int
    """Unlike the caller's id, this is never used again."""
    sample: Batch
    """A batch of one."""


class WaitingInputs:
    def __init__(self, database: Database, retention: Retention) -> None:
        self._database = database
        self._retention = retention
        self.count = 0
        """As of the last `expire`."""
        self.expires_at = math.inf
        """When `expire` is next due, in seconds since the epoch."""

    def keep(self, ids: list[str], samples: Batch, schema: Schema | None = None) -> None:
        """`schema` is the model's."""
        now = time.time()
        # The columns of a row of counts are its words, which must go when it does.
        is_sparse = bool(schema and isinstance(schema.fields.get(INPUT), CountsLayout))
        names = None if is_sparse else waiting_columns.Names.of(samples)
        unnamed = names.removed_from(samples) if names else samples

        def rows() -> Iterator[tuple[str, float, bytes]]:
            for row, id_ in enumerate(ids):
                sample = unnamed[row : row + 1]
                sample = without_blank_columns(sample) if is_sparse else sample
                yield id_, now, dumps((names.key, sample) if names else sample)

        with self._database.transaction() as connection:
            connection.executemany("DELETE FROM waiting WHERE id = ?", [(id_,) for id_ in ids])
            connection.executemany(
                "INSERT INTO waiting (id, received_at, sample) VALUES (?, ?, ?)", rows()
            )
            if names:
                names.store(connection)
            self.expire()

    def find(self, ids: list[str], max_bytes: int) -> dict[str, WaitingInput]:
        """The inputs that are still waiting, by id."""
        query = "SELECT arrival, sample FROM waiting WHERE id = ? AND received_at >= ?"
        oldest = time.time() - self._retention.seconds
        found, size = {}, 0
        with self._database.transaction() as connection:
            reader = waiting_columns.Reader(connection)
            for id_ in ids:
                for arrival, sample in connection.execute(query, (id_, oldest)).fetchall():
                    found[id_] = WaitingInput(arrival, reader.named(loads(sample)))
                    size += len(sample)
                # Rows are learned as one table, which has the columns of them all.
                if (
                    max(size + reader.size, len(found) * len(reader.columns) * CELL_BYTES)
                    > max_bytes
                ):
                    raise LimitExceeded(
                        f"the inputs of these ids come to over {max_bytes} bytes; send fewer ids"
                    )
        return found

    def arrivals_of(self, ids: list[str]) -> dict[str, int]:
        query = "SELECT id, arrival FROM waiting WHERE id = ?"
        with self._database.transaction() as connection:
            return dict(row for id_ in ids for row in connection.execute(query, (id_,)))

    def draw(self, count: int, seed: int) -> list[int]:
        """The arrivals of up to `count` inputs: a quarter the latest, and the rest at random."""
        newest_first = "SELECT arrival FROM waiting ORDER BY arrival DESC LIMIT ?"
        following = "SELECT min(arrival) FROM waiting WHERE arrival >= ?"
        generator = random.Random(seed)
        with self._database.transaction() as connection:
            arrivals = [each for (each,) in connection.execute(newest_first, (16 * count + 1,))]
            latest, older = arrivals[: count // 4], arrivals[count // 4 :]
            if len(arrivals) > 16 * count:
                (first,) = connection.execute(following, (0,)).fetchone()
                places = (generator.randint(first, older[0]) for _ in range(count))
                older = [connection.execute(following, (at,)).fetchone()[0] for at in places]
        generator.shuffle(older)
        mixed = (a for at, new in enumerate(latest) for a in (new, *older[3 * at : 3 * at + 3]))
        return list(dict.fromkeys(mixed))

    def read(self, arrivals: Iterable[int]) -> Iterator[tuple[str, WaitingInput]]:
        """Those that are still waiting, each with its id."""
        query = "SELECT id, sample FROM waiting WHERE arrival = ?"
        for arrival in arrivals:
            with self._database.transaction() as connection:
                if row := connection.execute(query, (arrival,)).fetchone():
                    sample = waiting_columns.Reader(connection).named(loads(row[1]))
            if row:
                yield row[0], WaitingInput(arrival, sample)

    def discard(self, arrivals: set[int]) -> None:
        with self._database.transaction() as connection:
            connection.executemany(
                "DELETE FROM waiting WHERE arrival = ?", [(arrival,) for arrival in arrivals]
            )

    def expire(self) -> None:
        try:
            self._drop_expired()
        except BaseException:
            # As on a full disk. Nothing else would have an idle model try again.
            self.expires_at = time.time()
            raise

    def has_remains(self) -> bool:
        """Say whether the file's unused parts may still hold inputs that have expired."""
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
            (earliest,) = self._database.column("SELECT min(received_at) FROM waiting")
            self.expires_at = math.inf if earliest is None else earliest + retention.seconds
            if self.count < before:
                connection.execute(f"CREATE TABLE IF NOT EXISTS {_EXPIRY_MARK} (unused)")

    def _total(self) -> int:
        (inputs,) = self._database.column("SELECT inputs FROM waiting_totals")
        return int(inputs)
