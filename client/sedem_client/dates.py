"""A date as table cells, which hold only numbers and categories.

Stored models know these columns and categories by name, so neither may change.
"""

from datetime import UTC, date, datetime, time

_PARTS = ("weekday", "day of month", "month", "year", "hour")
# These are spelled out, since strftime follows the locale.
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def date_columns(column: str) -> list[str]:
    """Name the columns that stand for a column of dates, the weekday first."""
    return [f"{column} ({part})" for part in _PARTS]


def date_cells(column: str, value: date | None) -> dict[str, float | str | None]:
    """Return the cells that stand for a date, by their columns.

    A date counts as its midnight, and a time with a zone is taken in UTC. None and NaT are gaps.

    >>> date_cells("sold", date(2024, 1, 31))["sold (weekday)"]
    'Wed'
    """
    # pandas' NaT is a datetime that differs from itself.
    if value is None or value != value:
        return dict.fromkeys(date_columns(column))
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    # Year 1 and year 9999, which databases use for "never", may have no UTC.
    if moment.utcoffset() and date.min.year < moment.year < date.max.year:
        moment = moment.astimezone(UTC)
    cells = (
        _WEEKDAYS[moment.weekday()],
        float(moment.day),
        _MONTHS[moment.month - 1],
        float(moment.year),
        moment.hour + moment.minute / 60,
    )
    return dict(zip(date_columns(column), cells, strict=True))
