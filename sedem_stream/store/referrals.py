"""A cascade's records: which queries were deferred to the teacher, and what the teacher said.

A referral is a deferred query that the teacher has yet to answer. The teacher's label turns it into
a verdict, which says whether the model's own answer agreed.

None of this is in the log, since it changes nothing that is learned. The tables hold no inputs, and
only digests of ids, labels and sources.
"""

from collections.abc import Iterable, Mapping
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np

from sedem_client.targets import Label, Target, labels_in
from sedem_stream.device import Ints
from sedem_stream.learner import label_sets
from sedem_stream.learner.deferral.margins import PredictionWithDeferrals
from sedem_stream.learner.deferral.track_record import (
    Decision,
    QueryCounts,
    RecentQueries,
    TeacherLabelled,
    TrackRecord,
    label_digest,
)
from sedem_stream.store.database import JSON_LIST, Database, has_table, json_list, run_script
from sedem_stream.store.history.digests import digest_of

# Status scores at most this many of the latest queries, and a threshold rests on so many verdicts.
KEPT_QUERIES = 2000
KEPT_VERDICTS = 4000
# A referral is given up after this many more inputs, which is about as many as may wait by default.
OPEN_FOR_ARRIVALS = 1 << 20

# This digest stands for a label that the model has forgotten, or never had. No digest is negative.
NO_LABEL = -1

# The tables are made at first need, since most models have no teacher. Answers and verdicts are
# packed sets of labels' digests, and a query has a source once it has a verdict.
_SCHEMA = """
CREATE TABLE tally (target_accuracy REAL, answered INTEGER, deferred INTEGER, judged_at INTEGER);

INSERT INTO tally VALUES (0, 0, 0, 0);

CREATE TABLE queries (
    number INTEGER PRIMARY KEY,
    samples_seen INTEGER,
    margin REAL,
    confidence REAL,
    decision INTEGER,
    answer BLOB,
    verdict BLOB,
    source INTEGER
);

CREATE TABLE referrals (
    arrival INTEGER PRIMARY KEY,
    id INTEGER UNIQUE,
    query INTEGER,
    margin REAL,
    decision INTEGER,
    answer BLOB
);

CREATE TABLE verdicts (
    number INTEGER PRIMARY KEY,
    margin REAL,
    decision INTEGER,
    agreed INTEGER,
    source INTEGER
);
"""
# This says which write brought each verdict, so that an undo of that write can drop it. It is made
# by the first verdict that needs it.
_VERDICT_WRITES = """
CREATE TABLE IF NOT EXISTS verdict_writes (
    verdict INTEGER PRIMARY KEY,
    query INTEGER,
    write INTEGER
)
"""
# These select the fields of a `RecentQueries` and of a `TeacherLabelled`, in order.
_QUERY_COLUMNS = {
    "samples_seen": np.int64,
    "margin": np.float32,
    "confidence": np.float32,
    "decision": np.int64,
    "answer": object,
    "source IS NOT NULL": bool,
    "verdict": object,
}
_VERDICT_COLUMNS = {"margin": np.float32, "decision": np.int64, "agreed": bool}


class Referral(NamedTuple):
    """A deferred query that the teacher has yet to answer."""

    arrival: int
    """The arrival number of its waiting input."""
    query: int
    margin: float
    decision: int
    answer: bytes


class Referrals:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self,
        arrivals: Mapping[str, int],
        ids: list[str],
        answers: PredictionWithDeferrals,
        decisions: Ints,
        samples_seen: int,
    ) -> None:
        """Record some queries, and open a referral for each deferred one that is in `arrivals`."""
        answered = int((decisions == Decision.ANSWERED).sum())
        with self._database.transaction() as connection:
            counts = _query_counts(connection)
            first_number = counts.answered + counts.deferred
            queries = []
            referrals = []
            for row, id_ in enumerate(ids):
                number = first_number + row
                answer = _packed(answers.labels[row])
                margin = float(answers.margins[row])
                confidence = float(answers.confidences[row])
                decision = int(decisions[row])
                queries.append((number, samples_seen, margin, confidence, decision, answer))
                if decision != Decision.ANSWERED and id_ in arrivals:
                    referrals.append(
                        (arrivals[id_], digest_of(id_), number, margin, decision, answer)
                    )
            self.drop(ids)
            connection.executemany("INSERT INTO referrals VALUES (?, ?, ?, ?, ?, ?)", referrals)
            connection.executemany(
                "INSERT INTO queries VALUES (?, ?, ?, ?, ?, ?, x'', NULL)", queries[-KEPT_QUERIES:]
            )
            connection.execute(
                "UPDATE tally SET answered = answered + ?, deferred = deferred + ?",
                (answered, len(ids) - answered),
            )
            _keep_latest(connection, "queries", KEPT_QUERIES)
            _keep_latest(connection, "referrals", OPEN_FOR_ARRIVALS)

    def set_target(self, target_accuracy: float) -> QueryCounts:
        """Record the target of the queries that are about to be added, and return the counts."""
        with self._database.transaction() as connection:
            if not has_table(connection, "tally"):
                run_script(connection, _SCHEMA)
            connection.execute("UPDATE tally SET target_accuracy = ?", (target_accuracy,))
            return _query_counts(connection)

    def find(self, ids: list[str]) -> dict[str, Referral]:
        """Return the open referral of each id that has one."""
        query = "SELECT arrival, query, margin, decision, answer FROM referrals WHERE id = ?"
        found = {}
        with self._database.transaction() as connection:
            if not has_table(connection, "tally"):
                return {}
            for id_ in ids:
                if row := connection.execute(query, (digest_of(id_),)).fetchone():
                    found[id_] = Referral._make(row)
        return found

    def close(
        self,
        labels: Mapping[Referral, Target | None],
        source: str,
        write: int | None,
        samples_seen: int,
    ) -> None:
        """Turn referrals into verdicts, given the teacher's labels.

        A label of None is one that the model lacks. `write` is None if the history gives the
        feedback no number, so that it cannot be undone.
        """
        source_digest = digest_of(source)
        with self._database.transaction() as connection:
            connection.execute(_VERDICT_WRITES)
            for referral in sorted(labels):
                label = _packed(labels[referral])
                agreed = referral.answer == label
                connection.execute("DELETE FROM referrals WHERE arrival = ?", (referral.arrival,))
                verdict = connection.execute(
                    "INSERT INTO verdicts VALUES (NULL, ?, ?, ?, ?)",
                    (referral.margin, referral.decision, agreed, source_digest),
                )
                # A dropped verdict's number may be used again.
                connection.execute(
                    "REPLACE INTO verdict_writes VALUES (?, ?, ?)",
                    (verdict.lastrowid, referral.query, write),
                )
                connection.execute(
                    "UPDATE queries SET verdict = ?, source = ? WHERE number = ?",
                    (label, source_digest, referral.query),
                )
            connection.execute("UPDATE tally SET judged_at = ?", (samples_seen,))
            _keep_latest(connection, "verdicts", KEPT_VERDICTS)
            connection.execute(
                "DELETE FROM verdict_writes WHERE verdict < (SELECT min(number) FROM verdicts)"
            )

    def relabel(self, label: Label, into: Label | None) -> None:
        """Rename a label in the recorded answers and verdicts. With None, forget it."""
        old = label_digest(label)
        new = NO_LABEL if into is None else label_digest(into)
        columns = ("queries", "answer"), ("queries", "verdict"), ("referrals", "answer")
        with self._database.transaction() as connection:
            if not has_table(connection, "tally"):
                return
            for table, column in columns:
                query = f"SELECT rowid, {column} FROM {table} WHERE instr({column}, ?)"
                found = dict(connection.execute(query, (_packed(label),)))
                changed = label_sets.relabelled(np.array([*found.values()], object), old, new)
                statement = f"UPDATE {table} SET {column} = ? WHERE rowid = ?"
                connection.executemany(statement, zip(changed, found, strict=True))

    def drop(self, ids: Iterable[str]) -> None:
        """Drop the open referrals of these ids."""
        self._run("DELETE FROM referrals WHERE id = ?", ((digest_of(id_),) for id_ in ids))

    def drop_verdicts(self, source: str | None = None) -> None:
        """Drop the verdicts that a source gave or, with None, all verdicts."""
        digest = None if source is None else digest_of(source)
        self._run("DELETE FROM verdicts WHERE source = coalesce(?, source)", [(digest,)])
        self._run(
            "UPDATE queries SET verdict = x'', source = NULL WHERE source = coalesce(?, source)",
            [(digest,)],
        )

    def drop_verdicts_of_writes(self, writes: list[int]) -> None:
        """Drop the verdicts that some writes brought."""
        undone = f"FROM verdict_writes WHERE write IN {JSON_LIST}"
        values = (json_list(writes),)
        with self._database.transaction() as connection:
            if not has_table(connection, "verdict_writes"):
                return
            connection.execute(
                f"DELETE FROM verdicts WHERE number IN (SELECT verdict {undone})", values
            )
            connection.execute(
                "UPDATE queries SET verdict = x'', source = NULL "
                f"WHERE number IN (SELECT query {undone})",
                values,
            )

    def query_counts(self) -> QueryCounts | None:
        with self._database.transaction() as connection:
            return _query_counts(connection) if has_table(connection, "tally") else None

    def track_record(self) -> TrackRecord | None:
        """Read the track record, or return None if no query has had both ids and a target."""
        with self._database.transaction() as connection:
            if not has_table(connection, "tally"):
                return None
            counts = _query_counts(connection)
            (labelled_at,) = connection.execute("SELECT judged_at FROM tally").fetchone()
            queries = RecentQueries(*_columns(connection, "queries", _QUERY_COLUMNS))
            labelled = TeacherLabelled(*_columns(connection, "verdicts", _VERDICT_COLUMNS))
        return TrackRecord(counts, queries, labelled, labelled_at)

    def _run(self, statement: str, rows: Iterable[tuple[object, ...]]) -> None:
        """Run a statement, unless the tables have not been made."""
        with self._database.transaction() as connection:
            if has_table(connection, "tally"):
                connection.executemany(statement, rows)


def _packed(target: Target | None) -> bytes:
    digests = [NO_LABEL] if target is None else map(label_digest, labels_in(target))
    return bytes(label_sets.packed([digests])[0])


def _query_counts(connection: Connection) -> QueryCounts:
    query = "SELECT target_accuracy, answered, deferred FROM tally"
    return QueryCounts(*connection.execute(query).fetchone())


def _columns(connection: Connection, table: str, types: Mapping[str, type]) -> list[np.ndarray]:
    """Read a table as one array for each of the expressions in `types`."""
    rows = connection.execute(f"SELECT {', '.join(types)} FROM {table} ORDER BY number").fetchall()
    records = np.array(rows, list(types.items()))
    return [records[name].copy() for name in types]


def _keep_latest(connection: Connection, table: str, count: int) -> None:
    statement = f"DELETE FROM {table} WHERE rowid <= (SELECT max(rowid) FROM {table}) - ?"
    connection.execute(statement, (count,))
