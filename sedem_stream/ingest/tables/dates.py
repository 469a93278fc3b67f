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

from sedem_stream.ingest.tables.trend import Trend

ORDERS = ("dmy", "mdy", "ymd")
Meanings = dict[str, date]
"""By the order in which the cell is read."""

_LONGEST = 64
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {name[:n]: at for at, name in enumerate(_MONTH_NAMES, 1) for n in (3, 4, len(name))}
_TIME = r"""(?:(?:t|,?\ +(?:at\ )?)
    (?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d(?:[.,]\d+)?)?\ ?(?P<half>[ap]m)?
    \ ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?)?"""
_DATES = [
    re.compile(rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\ )?{day}{_TIME}", re.X | re.A)
    for day in (
        r"(?P<a>\d{4}|\d\d?)(?P<mark>[-/.]\ ?)(?P<b>\d\d?)(?P=mark)(?P<c>\d{4}|\d\d?)\.?",
        r"(?P<a>\d{4}|\d\d?)(?:st|nd|rd|th)?[-/.\ ]*(?P<b>[a-z]{3,9})[-/.,\ ]*(?P<c>\d{4}|\d\d?)",
        r"(?P<a>[a-z]{3,9})[-/.\ ]+(?P<b>\d\d?)(?:st|nd|rd|th)?[-/,\ ]+(?P<c>\d{4}|\d\d)",
        r"(?P<a>(?:19|20)\d\d)(?P<b>\d\d)(?P<c>\d\d)",
    )
]


@dataclass
class DateProfile:
    """The dates among a column's cells."""

    count: int = 0
    first_other: tuple[int, Any] | None = None
    """The first line and cell that is neither a date nor a gap."""
    first_ambiguous: tuple[int, Any] | None = None
    ruled_out: dict[str, tuple[int, Any]] = field(default_factory=dict)
    """For each order, the first date that it cannot read."""
    trends: dict[str, Trend] = field(default_factory=lambda: {each: Trend() for each in ORDERS})

    def add(self, line: int, cell: Any) -> None:
        if not (meanings := meanings_of(cell)):
            self.first_other = self.first_other or (line, cell)
            return
        self.count += 1
        for order in ORDERS:
            if order not in meanings:
                self.ruled_out.setdefault(order, (line, cell))
            elif self.trends[order].is_monotonic:
                self.trends[order].add(_seconds(meanings[order]))
        if not self.first_ambiguous and len(set(map(meanings.get, self.orders))) > 1:
            self.first_ambiguous = line, cell

    @property
    def orders(self) -> list[str]:
        """Those that read every date. A two-digit year comes first only if it cannot be last."""
        possible = [order for order in ORDERS if order not in self.ruled_out]
        return [order for order in possible if order != "ymd"] or possible

    @property
    def is_monotonic(self) -> bool:
        return any(self.trends[order].is_monotonic for order in self.orders)


def _seconds(value: date) -> float:
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def meanings_of(cell: Any) -> Meanings:
    """Empty if the cell is no date. One that can be read in one way only fits every order."""
    if isinstance(cell, date):
        return dict.fromkeys(ORDERS, cell)
    if isinstance(cell, int | float):
        # 20240131, which pandas stores as a float once its column has a gap.
        return _meanings_of_text(f"{cell:.0f}") if 1e7 < cell < 1e8 and cell % 1 == 0 else {}
    if isinstance(cell, str) and 6 <= len(cell) <= _LONGEST:
        return _meanings_of_text(cell)
    return {}


@lru_cache(maxsize=4096)
def _meanings_of_text(text: str) -> Meanings:
    text = " ".join(text.lower().split())
    if not (match := next(filter(None, (each.fullmatch(text) for each in _DATES)), None)):
        return {}
    a, b, c = match.group("a", "b", "c")
    fields = {"dmy": (c, b, a), "mdy": (c, a, b), "ymd": (a, b, c)}
    if a.isalpha():
        fields = dict.fromkeys(ORDERS, fields["mdy"])
    elif len(a) == 4:
        fields = dict.fromkeys(ORDERS, fields["ymd"])
    elif b.isalpha():
        fields["mdy"] = fields["dmy"]
        fields["ymd"] = fields["dmy" if len(c) == 4 else "ymd"]
    elif len(c) < 4 and "." in match["mark"] and len(a + b + c) < 6:
        return {}  # A version, such as 1.2.10.
    meanings: Meanings = {}
    for order, (year, month, day) in fields.items():
        with suppress(ValueError):
            meanings[order] = _datetime(year, month, day, match)
    return meanings


def _datetime(year: str, month: str, day: str, time: re.Match[str]) -> datetime:
    if len(year) < 2 or len(day) > 2:
        raise ValueError("not a date")
    # Two digits run from 1969 to 2068, as in POSIX.
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    hour, zone = int(time["hour"] or 0), None
    if time["half"]:
        hour = hour % 12 + 12 * (time["half"] == "pm")
    if time["sign"]:
        offset = timedelta(hours=int(time["zone_hours"]), minutes=int(time["zone_minutes"] or 0))
        zone = timezone(-offset if time["sign"] == "-" else offset)
    number = _MONTHS.get(month) or int(month)
    minute = int(time["minute"] or 0)
    return datetime(century + int(year), number, int(day), hour, minute, tzinfo=zone)
