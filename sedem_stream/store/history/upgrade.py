"""Gives a history of format 2, which had no versions, the tables of today's."""

from sqlite3 import Connection

from sedem_stream.store.database import has_table, run_script
from sedem_stream.store.history import index, writes
from sedem_stream.store.history.outcomes import Kind

# Its samples' labels become versions of writes that precede all others and cannot be taken back.
# It did not record which of its checkpoints were stale, so the first rebuild starts from the base.
_SCRIPT = f"""
ALTER TABLE samples DROP COLUMN row;

ALTER TABLE samples ADD COLUMN is_correction INTEGER NOT NULL DEFAULT 0;

ALTER TABLE samples ADD COLUMN changed INTEGER NOT NULL DEFAULT 1;

ALTER TABLE samples ADD COLUMN key INTEGER;

{index.KEY_INDEX};

INSERT INTO versions SELECT number, -1, {Kind.SET:d}, label FROM samples
WHERE label IS NOT NULL OR number NOT IN erased;

INSERT INTO versions SELECT number, 0, {Kind.CHOSEN:d}, label FROM samples
WHERE label IS NOT NULL AND number IN checked;

UPDATE samples SET is_correction = 1 WHERE label IS NOT NULL AND number IN checked;

DROP TABLE checked;

ALTER TABLE history ADD COLUMN next_write INTEGER NOT NULL DEFAULT 2;

ALTER TABLE history ADD COLUMN base_changed INTEGER NOT NULL DEFAULT 1;

ALTER TABLE history ADD COLUMN stale_from INTEGER;

ALTER TABLE history ADD COLUMN inexact_write INTEGER;

ALTER TABLE history ADD COLUMN closed_at INTEGER;

ALTER TABLE history ADD COLUMN base_erased INTEGER NOT NULL DEFAULT 0;

UPDATE history SET stale_from = base + 1, inexact_write = iif(inexact_from IS NULL, NULL, 1);
"""


def is_needed(connection: Connection) -> bool:
    return has_table(connection, "history") and not has_table(connection, "versions")


def add_versions(connection: Connection) -> None:
    run_script(connection, writes.SCHEMA)
    run_script(connection, _SCRIPT)
