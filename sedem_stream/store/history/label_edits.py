"""The writes that renamed or forgot a label."""

from collections.abc import Iterable

from sedem_client.targets import Label
from sedem_stream.store.database import JSON_LIST, Database, json_list
from sedem_stream.store.history.outcomes import LabelEdit
from sedem_stream.store.history.writes import COUNTS

# `new_label` has no type, so that it keeps both 7 and "7" as given. `position` is that of the first
# state that has the edit. `changed` is the write that last made it, dropped it or restored it.
SCHEMA = """
CREATE TABLE label_edits (
    write INTEGER PRIMARY KEY,
    label TEXT NOT NULL,
    new_label,
    position INTEGER NOT NULL,
    changed INTEGER NOT NULL
);
"""
_SELECT = "SELECT write, label, new_label FROM label_edits"


class LabelEdits:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, edit: LabelEdit, position: int) -> None:
        row = (edit.write, edit.label, edit.into, position, edit.write)
        self._database.run("INSERT INTO label_edits VALUES (?, ?, ?, ?, ?)", [row])

    def all(self) -> list[LabelEdit]:
        """Return every edit, whether or not it counts, oldest first."""
        return sorted(map(LabelEdit._make, self._database.rows(_SELECT)))

    def counted(self, after: int = 0) -> list[LabelEdit]:
        """Return the edits that count, and that the state at position `after` lacks."""
        rows = self._database.rows(f"{_SELECT} WHERE position > ? AND {COUNTS}", after)
        return sorted(map(LabelEdit._make, rows))

    def note_toggled(self, writes: Iterable[int], by_write: int) -> bool:
        """Record that writes were dropped or restored, and say whether any edited a label."""
        statement = f"UPDATE label_edits SET changed = ? WHERE write IN {JSON_LIST}"
        return self._database.run(statement, [(by_write, json_list(writes))]) > 0

    def move_to_start(self, positions: range) -> None:
        """Record that, after a rebuild of these positions, the first one has all their edits."""
        statement = "UPDATE label_edits SET position = ?1 WHERE position BETWEEN ?1 AND ?2"
        self._database.run(statement, [(positions.start, positions.stop - 1)])

    def drop_forgets(self, label: Label) -> None:
        """Drop the name of a label whose samples are erased. The history must be whole."""
        statement = "DELETE FROM label_edits WHERE label = ? AND new_label IS NULL"
        self._database.run(statement, [(str(label),)])
