"""The dates that a cell can mean, and the order of day and month that a column shows.

dateutil and pandas guess cell by cell: they take `10-19` for a date, and swap day and month
unasked. Here a cell gives each of its meanings, and the column chooses among them.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone
from functools import lru_cache
from typing import Any

from sedem_stream.ingest.tables.cells import CACHED_TEXTS, LocatedCell
from sedem_stream.ingest.tables.trend import Trend

ORDERS = ("dmy", "mdy", "ymd")
Meanings = dict[str, date]
"""The date that a cell means in each order that can read it."""

# The shortest date is one like 1/2/24.
FEWEST_DATE_CHARACTERS = 6
MOST_DATE_CHARACTERS = 64
# As in POSIX, two digits stand for a year from 1969 to 2068.
FIRST_SHORT_YEAR = 69

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES, 1)
    for spelling in (name, name[:3], name[:4])
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\ )?"
_TIME = r"""(?:(?:t|,?\ +(?:at\ )?)
    (?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d(?:[.,]\d+)?)?\ ?(?P<half>[ap]m)?
    \ ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?)?"""
# Each form names its three fields a, b and c, in the order in which they are written.
_DAY_FORMS = (
    # 2024-01-31, 31.01.2024 and 1/31/24
    r"(?P<a>\d{4}|\d\d?)(?P<mark>[-/.]\ ?)(?P<b>\d\d?)(?P=mark)(?P<c>\d{4}|\d\d?)\.?",
    # 31 Jan 2024
    r"(?P<a>\d{4}|\d\d?)(?:st|nd|rd|th)?[-/.\ ]*(?P<b>[a-z]{3,9})[-/.,\ ]*(?P<c>\d{4}|\d\d?)",
    # January 31st, 2024
    r"(?P<a>[a-z]{3,9})[-/.\ ]+(?P<b>\d\d?)(?:st|nd|rd|th)?[-/,\ ]+(?P<c>\d{4}|\d\d)",
    # 20240131
    r"(?P<a>(?:19|20)\d\d)(?P<b>\d\d)(?P<c>\d\d)",
)
_DATES = [re.compile(_WEEKDAY + form + _TIME, re.VERBOSE | re.ASCII) for form in _DAY_FORMS]


@dataclass
class DateProfile:
    """The dates among a column's cells."""

    count: int = 0
    first_other: LocatedCell | None = None
    """The first cell that is neither a date nor a gap."""
    first_ambiguous: LocatedCell | None = None
    """The first date that two of the possible orders read differently."""
    ruled_out: dict[str, LocatedCell] = field(default_factory=dict)
    """For each order, the first date that it cannot read."""
    trends: dict[str, Trend] = field(default_factory=lambda: {each: Trend() for each in ORDERS})

    def add(self, line: int, cell: Any) -> None:
        meanings = meanings_of(cell)
        if not meanings:
            self.first_other = self.first_other or LocatedCell(line, cell)
            return
        self.count += 1
        for order in ORDERS:
            if order not in meanings:
                self.ruled_out.setdefault(order, LocatedCell(line, cell))
            elif self.trends[order].is_monotonic:
                self.trends[order].add(_seconds(meanings[order]))
        if not self.first_ambiguous and len(set(map(meanings.get, self.orders))) > 1:
            self.first_ambiguous = LocatedCell(line, cell)

    @property
    def orders(self) -> list[str]:
        """The orders that read every date. A short year comes first only if it cannot be last."""
        possible = [order for order in ORDERS if order not in self.ruled_out]
        return [order for order in possible if order != "ymd"] or possible

    @property
    def is_monotonic(self) -> bool:
        return any(self.trends[order].is_monotonic for order in self.orders)


def _seconds(value: date) -> float:
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def meanings_of(cell: Any) -> Meanings:
    """Return what a cell means as a date, if anything. An unambiguous date fits every order."""
    if isinstance(cell, date):
        return dict.fromkeys(ORDERS, cell)
    if isinstance(cell, int | float):
        # pandas stores 20240131 as a float once its column has a gap.
        has_eight_digits = 1e7 < cell < 1e8 and cell % 1 == 0
        return _meanings_of_text(f"{cell:.0f}") if has_eight_digits else {}
    if isinstance(cell, str) and FEWEST_DATE_CHARACTERS <= len(cell) <= MOST_DATE_CHARACTERS:
        return _meanings_of_text(cell)
    return {}


@lru_cache(CACHED_TEXTS)
def _meanings_of_text(text: str) -> Meanings:
    text = " ".join(text.lower().split())
    matches = (pattern.fullmatch(text) for pattern in _DATES)
    match = next(filter(None, matches), None)
    if match is None:
        return {}
    meanings: Meanings = {}
    for order, (year, month, day) in _fields_by_order(match).items():
        with suppress(ValueError):
            meanings[order] = _datetime(year, month, day, match)
    return meanings


def _fields_by_order(match: re.Match[str]) -> dict[str, tuple[str, str, str]]:
    """Return the year, the month and the day that each order would take from a date's fields."""
    a, b, c = match.group("a", "b", "c")
    day_first = (c, b, a)
    month_first = (c, a, b)
    year_first = (a, b, c)
    if a.isalpha():
        return dict.fromkeys(ORDERS, month_first)
    if len(a) == 4:
        return dict.fromkeys(ORDERS, year_first)
    if b.isalpha():
        return {"dmy": day_first, "mdy": day_first, "ymd": day_first if len(c) == 4 else year_first}
    # This is a version, such as 1.2.10.
    if len(c) < 4 and "." in match["mark"] and len(a + b + c) < 6:
        return {}
    return {"dmy": day_first, "mdy": month_first, "ymd": year_first}


def _datetime(year: str, month: str, day: str, time: re.Match[str]) -> datetime:
    """Make a date of its written fields and the time in a match, or raise ValueError."""
    if len(year) < 2 or len(day) > 2:
        raise ValueError("not a date")
    full_year = int(year)
    if len(year) < 4:
        full_year += 1900 if full_year >= FIRST_SHORT_YEAR else 2000
    month_number = _MONTHS.get(month) or int(month)

    hour = int(time["hour"] or 0)
    if time["half"]:
        hour = hour % 12 + (12 if time["half"] == "pm" else 0)
    minute = int(time["minute"] or 0)
    zone = None
    if time["sign"]:
        offset = timedelta(hours=int(time["zone_hours"]), minutes=int(time["zone_minutes"] or 0))
        zone = timezone(-offset if time["sign"] == "-" else offset)
    return datetime(full_year, month_number, int(day), hour, minute, tzinfo=zone)
