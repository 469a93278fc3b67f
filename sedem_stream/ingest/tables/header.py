"""The header of a CSV file or a sheet, and the rows under it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.source import LABEL_NAMES, Record
from sedem_stream.ingest.tables.cells import CellType, type_of

Row = tuple[int, Sequence[Any]]
"""A line's number and its cells."""


class Header:
    def __init__(
        self, file: str, unit: str, opening: Sequence[Row], note: Callable[[str], object]
    ) -> None:
        """`opening` is the first rows that hold something."""
        self._file, self._unit, self._note = file, unit, note
        if not opening:
            raise InvalidInput(f"{file} is not a table: it is empty")
        self.line, cells = header_row(opening)
        if self.line != opening[0][0]:
            note(f"{file}: {unit} {self.line} is taken as the header")
        self.names = list(map(clean_name, cells))
        if "\0" in "".join(self.names):
            raise InvalidInput(f"{file} is not UTF-8 text; save it as CSV UTF-8")
        self._require_names([row for line, row in opening if line > self.line])
        self._written = self.names
        self.names = numbered_apart(self._written)

    def records(self, rows: Iterable[Row], *, has_index: bool = True) -> Iterator[Record]:
        header, names = self.names, set(self._written)
        where = f"the header on {self._unit} {self.line}"
        # pandas and R write their row numbers first, under no name.
        places = [place for place, name in enumerate(header) if name or (has_index and not place)]
        for line, row in rows:
            if len(row) <= places[-1]:
                raise self.error_at(line, f"fewer fields than {where}")
            if len(row) > len(places) and (stray := _unnamed(row, places)):
                raise self.error_at(line, f"column {stray} has no name in {where}")
            if clean_name(row[places[-1]]) in names and all(
                clean_name(row[place]) == self._written[place] for place in places
            ):
                # A row that repeats the first may show that there is no header.
                if len(places) == 1:
                    cause = "the header again; remove it, or add one if it is data"
                    raise self.error_at(line, cause)
                self._note(f"{self._file}: left out the rows that repeat the header")
                continue
            yield line, {header[place]: row[place] for place in places}

    def error_at(self, line: int, cause: str) -> InvalidInput:
        return InvalidInput(f"{self._file}, {self._unit} {line}: {cause}")

    def _require_names(self, rows: list[Sequence[Any]]) -> None:
        """Refuse a header that is mostly like the cells under it: numbers, or the same words."""
        names = {place: name for place, name in enumerate(self.names) if name}
        numbers = {
            place: name
            for place, name in names.items()
            if type_of(name) not in (CellType.TEXT, CellType.MISSING)
        }
        # pandas and NumPy number unnamed columns from zero.
        if numbers and list(numbers.values()) == [str(n) for n in range(len(numbers))]:
            return
        alike = set(numbers)
        if len(names) > 1 and not any(name.casefold() in LABEL_NAMES for name in names.values()):
            others = [cells for row in rows if (cells := list(map(clean_name, row))) != self.names]
            for place, name in names.items():
                below = {row[place] for row in others if place < len(row)}
                # A column of `milk` or nothing is a shopping basket's.
                if name in below and below != {name, ""}:
                    alike.add(place)
        if len(alike) * 2 > len(names):
            raise self.error_at(
                self.line, "this looks like data, so a header seems to be missing; add a header"
            )


def header_row(opening: Sequence[Row]) -> Row:
    """A title, a date or a comment fills few of a table's columns."""
    width = Counter(len(row) for _, row in reversed(opening)).most_common(1)[0][0]
    fullest = max(filled(row) for _, row in opening if len(row) == width)
    return next(each for each in opening if filled(each[1]) * 2 > fullest)


def clean_name(name: object) -> str:
    return " ".join(str(name).replace("\ufeff", "").split())


def filled(row: Sequence[Any]) -> int:
    return sum(bool(str(cell).strip()) for cell in row)


def numbered_apart(names: list[str]) -> list[str]:
    """Give repeated names the numbers that pandas gives them, so that its copy reads the same.

    >>> numbered_apart(["Sprint", "Sprint", "Sprint.1", "", ""])
    ['Sprint', 'Sprint.2', 'Sprint.1', '', '']
    """
    taken = set(names)
    repeats = Counter[str]()
    distinct = []
    for name in names:
        numbered = name
        while name and repeats[name] and numbered in taken:
            numbered = f"{name}.{repeats[name]}"
            repeats[name] += 1
        repeats[name] = repeats[name] or 1
        taken.add(numbered)
        distinct.append(numbered)
    return distinct


def repeats_of(name: str, names: Collection[str]) -> list[str]:
    """Return the further columns that were written under `name`."""
    repeats = list[str]()
    while f"{name}.{len(repeats) + 1}" in names:
        repeats.append(f"{name}.{len(repeats) + 1}")
    return repeats


def _unnamed(row: Sequence[Any], places: list[int]) -> int | None:
    used = {place for place, cell in enumerate(row) if str(cell).strip()}
    return min((place + 1 for place in used.difference(places)), default=None)
