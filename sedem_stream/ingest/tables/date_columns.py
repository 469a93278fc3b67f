"""Which of a table's columns hold dates, and in which order each is written."""

from functools import lru_cache
from typing import Any

from sedem_client.dates import date_cells, date_columns
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.source import ReadOptions
from sedem_stream.ingest.tables.cells import CellType, type_of
from sedem_stream.ingest.tables.columns import told
from sedem_stream.ingest.tables.dates import ORDERS, meanings_of
from sedem_stream.ingest.tables.profile import ColumnProfile, TableProfile, brief
from sedem_stream.notation.column_names import fold_name

# A few amounts may look like 20240131 by chance.
FEWEST_NUMERIC_DATES = 5


def is_date_column(profile: TableProfile, name: str, options: ReadOptions) -> bool:
    """A column that the model has is read as it was learned, whatever this file holds."""
    parts, known = date_columns(name), _folded(options.model_columns)
    taken = [part for part in parts if part in profile.columns]
    if fold_name(parts[0]) in known and not taken:
        return True
    if name in (*told("category", profile, options), *told("number", profile, options)):
        return False
    if not (holds_dates(profile.columns[name]) or name in told("date", profile, options)):
        return False
    if fold_name(name) in known and options.model_inputs.get(name) != "empty":
        options.note(f"the model has learned {name!r} as it is written; a new one would read dates")
        return False
    if taken:
        raise InvalidInput(f"{profile.name}: rename {taken[0]!r}; the dates in {name!r} need that")
    return True


def date_order(profile: TableProfile, name: str, options: ReadOptions, *, may_mix: bool) -> str:
    """Refuses a column that cannot be read as dates, or can in two ways."""
    dates = profile.columns[name].dates
    if dates.first_other and not may_mix:
        line, cell = dates.first_other
        raise profile.error_at(
            line,
            f"{name!r} holds dates, but {brief(cell)} is not one; write it as 2024-01-31, "
            "leave it empty, or give --mixed or --ignore with the column",
        )
    if order := options.date_order:
        if order in dates.ruled_out:
            line, cell = dates.ruled_out[order]
            raise profile.error_at(line, f"{cell!r} in {name!r} does not fit --date-order {order}")
        return order
    if not dates.orders:
        (before, other), (line, cell) = sorted(dates.ruled_out[order] for order in ORDERS[:2])
        raise profile.error_at(
            line,
            f"{cell!r} in {name!r} has day and month in another order than {other!r} "
            f"({profile.unit} {before}); write the dates as 2024-01-31",
        )
    if options.usual_date_order and options.usual_date_order not in dates.ruled_out:
        return options.usual_date_order
    if dates.first_ambiguous and len(dates.orders) > 1:
        line, cell = dates.first_ambiguous
        raise profile.error_at(
            line,
            f"{cell!r} in {name!r} could have the day or the month first; "
            "give --date-order dmy or --date-order mdy",
        )
    if "ymd" not in dates.ruled_out:
        _note_short_years(profile, name, options)
    return dates.orders[0]


def cells_of(name: str, cell: Any, order: str) -> dict[str, float | str | None]:
    """Text that --mixed lets through is one more weekday."""
    cells = date_cells(name, moment := meanings_of(cell).get(order))
    if moment is None and type_of(cell) is not CellType.MISSING:
        cells[date_columns(name)[0]] = str(cell).strip()
    return cells


@lru_cache(maxsize=1)
def _folded(names: tuple[str, ...]) -> set[str]:
    return set(map(fold_name, names))


def holds_dates(column: ColumnProfile) -> bool:
    if column.counts[CellType.NUMBER] * 2 > column.present:
        return column.dates.count == column.present >= FEWEST_NUMERIC_DATES
    return column.dates.count * 2 > column.present


def _note_short_years(profile: TableProfile, name: str, options: ReadOptions) -> None:
    column = profile.columns[name]
    for _, cell in column.first_seen.values():
        meanings = meanings_of(cell)
        if (taken := meanings.get(column.dates.orders[0])) != meanings.get("ymd"):
            options.note(
                f"{profile.name}: {cell!r} in {name!r} is read as {taken:%Y-%m-%d}; "
                "if the year comes first, give --date-order ymd"
            )
            return
