"""The checks that several kinds of request share."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from sedem_client.batch import Table
from sedem_client.values import as_table
from sedem_stream.errors import InvalidInput
from sedem_stream.features.inputs import refusing_malformed
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.runtime.limits import MAX_CATEGORIES, MAX_ID_LENGTH, MAX_SOURCE_LENGTH


def read_table(columns: Sequence[str], rows: Iterable[Iterable[object]], count: int) -> Table:
    """Make a table of `count` rows of cells, once `Limits.require_rows` has allowed so many."""

    def rows_while_wanted() -> Iterator[Iterable[object]]:
        for row in rows:
            stop_if_abandoned()
            yield row

    with refusing_malformed():
        return as_table(columns, rows_while_wanted(), count, MAX_CATEGORIES)


def require_distinct(names: Sequence[str], what: str) -> None:
    """Refuse a name that is given twice. The message calls it a `what`."""
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise InvalidInput(f"{what} {name[:80]!r} is given {count} times")


def check_ids(ids: list[str], rows: int | None = None, *, may_be_blank: bool = False) -> None:
    """Refuse malformed or repeated ids. A batch of `rows` has one for each row, or none at all."""
    if not ids:
        return
    if rows not in (None, len(ids)):
        raise InvalidInput(f"the batch has {rows} rows but {len(ids)} ids")
    for row, id_ in enumerate(ids):
        if len(id_) > MAX_ID_LENGTH or not (id_ or may_be_blank):
            raise InvalidInput(f"the id of row {row} must have 1 to {MAX_ID_LENGTH} characters")
    require_distinct([id_ for id_ in ids if id_], "id")


def check_source(source: str) -> None:
    if not isinstance(source, str) or len(source) > MAX_SOURCE_LENGTH:
        raise InvalidInput(f"a source is a text of up to {MAX_SOURCE_LENGTH} characters")
