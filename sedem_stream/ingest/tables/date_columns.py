"""Which of a table's columns hold dates, and in which order each is written."""

from functools import lru_cache
from typing import Any

from sedem_client.dates import date_cells, date_columns
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.options import ReadOptions
from sedem_stream.ingest.tables.cells import CellType, is_gap
from sedem_stream.ingest.tables.column_profile import ColumnProfile
from sedem_stream.ingest.tables.columns import named_by
from sedem_stream.ingest.tables.dates import meanings_of
from sedem_stream.ingest.tables.profile import TableProfile
from sedem_stream.ingest.wording import brief
from sedem_stream.notation.column_names import fold_name

# A few amounts may look like 20240131 by chance.
FEWEST_NUMERIC_DATES = 5


def is_date_column(profile: TableProfile, name: str, options: ReadOptions) -> bool:
    """Say whether to read a column as dates. One that the model has is read as it was learned."""
    parts = date_columns(name)
    known = _folded(options.model_columns)
    clashing = [part for part in parts if part in profile.columns]
    if fold_name(parts[0]) in known and not clashing:
        return True
    if any(name in named_by(option, profile, options) for option in ("category", "number")):
        return False
    if not (holds_dates(profile.columns[name]) or name in named_by("date", profile, options)):
        return False
    if fold_name(name) in known and options.model_inputs.get(name) != "empty":
        options.note(f"the model has learned {name!r} as it is written; a new one would read dates")
        return False
    if clashing:
        raise InvalidInput(
            f"{profile.name}: rename {clashing[0]!r}; the dates in {name!r} need that"
        )
    return True


def date_order(profile: TableProfile, name: str, options: ReadOptions, *, is_mixed: bool) -> str:
    """Return a column's order of day, month and year. Refuse it if none fits, or if two do."""
    dates = profile.columns[name].dates
    if dates.first_other and not is_mixed:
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
        first, second = sorted((dates.ruled_out["dmy"], dates.ruled_out["mdy"]))
        raise profile.error_at(
            second.line,
            f"{second.cell!r} in {name!r} has day and month in another order than {first.cell!r} "
            f"({profile.row_noun} {first.line}); write the dates as 2024-01-31",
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


def date_parts(name: str, cell: Any, order: str) -> dict[str, float | str | None]:
    """Return a date's weekday, day and other parts, each under the name of its own column."""
    moment = meanings_of(cell).get(order)
    parts = date_cells(name, moment)
    if moment is None and not is_gap(cell):
        # A word that --mixed lets through is one more category of the weekday's column.
        parts[date_columns(name)[0]] = str(cell).strip()
    return parts


@lru_cache(maxsize=1)
def _folded(names: tuple[str, ...]) -> set[str]:
    return set(map(fold_name, names))


def holds_dates(column: ColumnProfile) -> bool:
    """Say whether most cells are dates or, in a column of plain numbers, all of them are."""
    if column.counts[CellType.NUMBER] * 2 > column.filled:
        return column.dates.count == column.filled >= FEWEST_NUMERIC_DATES
    return column.dates.count * 2 > column.filled


def _note_short_years(profile: TableProfile, name: str, options: ReadOptions) -> None:
    """Say how a date such as 24-01-31 is read, since its year could also come first."""
    column = profile.columns[name]
    for _, cell in column.first_seen.values():
        meanings = meanings_of(cell)
        taken = meanings.get(column.dates.orders[0])
        if taken != meanings.get("ymd"):
            options.note(
                f"{profile.name}: {cell!r} in {name!r} is read as {taken:%Y-%m-%d}; "
                "if the year comes first, give --date-order ymd"
            )
            return
