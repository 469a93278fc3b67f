"""Listing and counting a history's samples, newest first."""

from collections.abc import Collection
from dataclasses import dataclass

from sedem_client.targets import Label
from sedem_stream.store.database import JSON_LIST, json_list
from sedem_stream.store.history.history import History
from sedem_stream.store.history.index import MAX_NUMBER, IndexedSample
from sedem_stream.store.history.label_cells import cells_for
from sedem_stream.store.history.writes import COUNTS

_HAS_SOURCE = f"""EXISTS (
    SELECT 1 FROM versions JOIN writes USING (write)
    WHERE number = samples.number AND source = ? AND {COUNTS}
)"""


@dataclass(frozen=True)
class SampleQuery:
    """The samples that count, and that meet every condition which is not None."""

    before: int | None = None
    """Their numbers are less than this."""
    label: Label | None = None
    source: str | None = None
    numbers: Collection[int] | None = None

    def page(self, history: History, limit: int) -> list[IndexedSample]:
        condition, values = self._as_sql()
        return history.index.select(f"{condition} ORDER BY number DESC LIMIT ?", *values, limit)

    def count(self, history: History) -> int:
        condition, values = self._as_sql()
        query = f"SELECT count(*) FROM samples WHERE {condition}"
        return int(history.database.value(query, *values))

    def _as_sql(self) -> tuple[str, list[object]]:
        terms = ["label IS NOT NULL"]
        values: list[object] = []
        if self.before is not None:
            terms.append("number < ?")
            values.append(self.before)
        if self.label is not None:
            terms.append("(label = ? OR instr(label, ?))")
            values += cells_for(self.label)
        if self.source is not None:
            terms.append(_HAS_SOURCE)
            values.append(self.source)
        if self.numbers is not None:
            terms.append(f"number IN {JSON_LIST}")
            values.append(json_list(self.numbers))
        return " AND ".join(terms), values


def positions_before(history: History, number: int | None) -> range:
    """Return the log positions that hold the samples before `number`, or all if that is None."""
    query = "SELECT position FROM samples WHERE number < ? ORDER BY number DESC LIMIT 1"
    last = history.database.value(query, MAX_NUMBER if number is None else number) or 0
    return range(history.state.base + 1, last + 1)
