"""Which queries were deferred to a teacher, and what it made of the model's answers to them.

None of this is in the log, since it changes nothing that is learned. It holds no input, and of ids,
labels and sources only digests.
"""

from collections.abc import Iterable, Mapping
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np

from sedem_client.results import Prediction
from sedem_client.targets import Target, key_of
from sedem_stream.device import Ids
from sedem_stream.learner.deferral.track_record import Decision, Judged, Tally, TrackRecord
from sedem_stream.store.database import Database, has_table, run_script
from sedem_stream.store.history.digests import digest_of

# A threshold suits this many of the latest queries, and rests on so many verdicts.
KEPT_QUERIES = 500
KEPT_VERDICTS = 4000
# A referral is given up after this many more inputs, which is about as many as may wait by default.
OPEN_FOR_ARRIVALS = 1 << 20

# Made at first need, since most models have no teacher.
_SCHEMA = """
CREATE TABLE tally (target_accuracy REAL, answered INTEGER, deferred INTEGER, judged_at INTEGER);

INSERT INTO tally VALUES (0, 0, 0, 0);

CREATE TABLE queries (number INTEGER PRIMARY KEY, confidence REAL, decision INTEGER);

CREATE TABLE referrals (
    arrival INTEGER PRIMARY KEY,
    id INTEGER UNIQUE,
    answer INTEGER,
    confidence REAL,
    decision INTEGER
);

CREATE TABLE verdicts (
    number INTEGER PRIMARY KEY,
    confidence REAL,
    decision INTEGER,
    agreed INTEGER,
    source INTEGER
);
"""


class Referral(NamedTuple):
    """A deferred query that the teacher has yet to answer."""

    arrival: int
    """That of its waiting input."""
    answer: int
    """A digest of the model's own."""
    confidence: float
    decision: int


class Referrals:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self, arrivals: Mapping[str, int], ids: list[str], answers: Prediction, decisions: Ids
    ) -> None:
        """Record what became of some queries. Those that are waiting have `arrivals`."""
        rows = list(zip(answers.confidences.tolist(), decisions.tolist(), strict=True))
        referrals = [
            (arrivals[id_], digest_of(id_), _digest(label), confidence, decision)
            for id_, label, (confidence, decision) in zip(ids, answers.labels, rows, strict=True)
            if decision != Decision.ANSWERED and id_ in arrivals
        ]
        answered = int((decisions == Decision.ANSWERED).sum())
        with self._database.transaction() as connection:
            self.drop(ids)
            connection.executemany("INSERT INTO referrals VALUES (?, ?, ?, ?, ?)", referrals)
            connection.executemany("INSERT INTO queries VALUES (NULL, ?, ?)", rows[-KEPT_QUERIES:])
            connection.execute(
                "UPDATE tally SET answered = answered + ?, deferred = deferred + ?",
                (answered, len(ids) - answered),
            )
            _keep_latest(connection, "queries", KEPT_QUERIES)
            _keep_latest(connection, "referrals", OPEN_FOR_ARRIVALS)

    def aim_at(self, target_accuracy: float) -> Tally:
        """Note the target of the queries that are about to be added."""
        with self._database.transaction() as connection:
            if not has_table(connection, "tally"):
                run_script(connection, _SCHEMA)
            connection.execute("UPDATE tally SET target_accuracy = ?", (target_accuracy,))
            return _tally(connection)

    def find(self, ids: list[str]) -> dict[str, Referral]:
        query = "SELECT arrival, answer, confidence, decision FROM referrals WHERE id = ?"
        with self._database.transaction() as connection:
            if not has_table(connection, "tally"):
                return {}
            return {
                id_: Referral._make(row)
                for id_ in ids
                for row in connection.execute(query, (digest_of(id_),))
            }

    def close(self, labels: Mapping[Referral, Target], source: str, samples_seen: int) -> None:
        """Turn referrals into verdicts, given the teacher's labels."""
        named = digest_of(source)
        verdicts = [
            (each.confidence, each.decision, each.answer == _digest(labels[each]), named)
            for each in sorted(labels)
        ]
        arrivals = [(each.arrival,) for each in labels]
        with self._database.transaction() as connection:
            connection.executemany("DELETE FROM referrals WHERE arrival = ?", arrivals)
            connection.executemany("INSERT INTO verdicts VALUES (NULL, ?, ?, ?, ?)", verdicts)
            connection.execute("UPDATE tally SET judged_at = ?", (samples_seen,))
            _keep_latest(connection, "verdicts", KEPT_VERDICTS)

    def drop(self, ids: Iterable[str]) -> None:
        self._run("DELETE FROM referrals WHERE id = ?", ((digest_of(id_),) for id_ in ids))

    def drop_verdicts(self, source: str | None = None) -> None:
        """Drop those that a source gave, or all."""
        digest = None if source is None else digest_of(source)
        self._run("DELETE FROM verdicts WHERE source = coalesce(?, source)", [(digest,)])

    def tally(self) -> Tally | None:
        with self._database.transaction() as connection:
            return _tally(connection) if has_table(connection, "tally") else None

    def track_record(self) -> TrackRecord | None:
        """Return None if no query has had ids and a target."""
        with self._database.transaction() as connection:
            if not has_table(connection, "tally"):
                return None
            tally = _tally(connection)
            (judged_at,) = connection.execute("SELECT judged_at FROM tally").fetchone()
            queries = _columns(connection, "queries", "confidence", "decision")
            verdicts = _columns(connection, "verdicts", "confidence", "decision", "agreed")
        judged = Judged(
            verdicts[0].astype(np.float32), verdicts[1].astype(np.int64), verdicts[2].astype(bool)
        )
        confidences, decisions = queries[0].astype(np.float32), queries[1].astype(np.int64)
        return TrackRecord(tally, confidences, decisions, judged, judged_at)

    def _run(self, statement: str, rows: Iterable[tuple[object, ...]]) -> None:
        with self._database.transaction() as connection:
            if has_table(connection, "tally"):
                connection.executemany(statement, rows)


def _digest(answer: Target) -> int:
    return digest_of(str(key_of(answer)))


def _tally(connection: Connection) -> Tally:
    query = "SELECT target_accuracy, answered, deferred FROM tally"
    return Tally(*connection.execute(query).fetchone())


def _columns(connection: Connection, table: str, *names: str) -> np.ndarray:
    rows = connection.execute(f"SELECT {', '.join(names)} FROM {table} ORDER BY number").fetchall()
    return np.array(rows, float).reshape(-1, len(names)).T


def _keep_latest(connection: Connection, table: str, count: int) -> None:
    statement = f"DELETE FROM {table} WHERE rowid <= (SELECT max(rowid) FROM {table}) - ?"
    connection.execute(statement, (count,))
