"""Upgrading a history of format 2, which had no writes or versions."""

from sedem_stream.learner import Learner
from sedem_stream.store.changes import Forget, Rename
from sedem_stream.store.database import has_table, run_script
from sedem_stream.store.history import index, label_edits, versions, writes
from sedem_stream.store.history.history import History
from sedem_stream.store.history.outcomes import LabelEdit, VersionKind

# Its samples' labels become versions of writes that precede all others and cannot be taken back.
# It did not record which of its checkpoints were stale, so the first rebuild starts from the base.
_SCRIPT = f"""
ALTER TABLE samples DROP COLUMN row;

ALTER TABLE samples ADD COLUMN is_correction INTEGER NOT NULL DEFAULT 0;

ALTER TABLE samples ADD COLUMN changed INTEGER NOT NULL DEFAULT 1;

ALTER TABLE samples ADD COLUMN key INTEGER;

{index.KEY_INDEX};

INSERT INTO versions SELECT number, -1, {VersionKind.SET:d}, label FROM samples
WHERE label IS NOT NULL OR number NOT IN erased;

INSERT INTO versions SELECT number, 0, {VersionKind.CHOSEN:d}, label FROM samples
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


def upgrade_history(history: History, learner: Learner) -> bool:
    """Upgrade the history of a `learner` if it is of format 2, and say whether it was."""
    with history.database.transaction() as connection:
        if not has_table(connection, "history") or has_table(connection, "versions"):
            return False
        for script in (writes.SCHEMA, versions.SCHEMA, label_edits.SCHEMA, _SCRIPT):
            run_script(connection, script)
        _record_label_edits(history)
        rebuild_if_lossy(history, learner)
    return True


def rebuild_if_lossy(history: History, learner: Learner) -> None:
    """Make a rebuild due if a learner from format 2 lacks what the history can give it.

    That format kept only a short code of images and categories, and marked no corrections.
    """
    is_approximate = learner.kept is not None and learner.kept.is_approximate.any()
    if history.state.capacity and (is_approximate or history.versions.reviewed_numbers()):
        history.note_stale(history.state.base + 1, is_due=True)


def _record_label_edits(history: History) -> None:
    """Record the log's label edits, which a rebuild must apply to the base.

    The samples' first versions, those of write -1, have the edits already, and so come after them.
    """
    positions = history.log.positions_of((Forget, Rename), after=history.state.base)
    for write, position in enumerate(positions, -len(positions) - 1):
        change = history.log.read(position)
        assert isinstance(change, Forget | Rename)
        into = change.new_label if isinstance(change, Rename) else None
        history.label_edits.add(LabelEdit(write, str(change.label), into), position)
