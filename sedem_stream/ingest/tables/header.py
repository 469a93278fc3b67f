"""The header of a CSV file or a sheet, and the rows under it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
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
        self._file, self._unit = file, unit
        if not opening:
            raise InvalidInput(f"{file} is not a table: it is empty")
        # A title, a date or a comment fills few of a table's columns.
        width = Counter(len(row) for _, row in reversed(opening)).most_common(1)[0][0]
        fullest = max(filled(row) for _, row in opening if len(row) == width)
        self.line, cells = next(each for each in opening if filled(each[1]) * 2 > fullest)
        if self.line != opening[0][0]:
            note(f"{file}: {unit} {self.line} is taken as the header")
        self.names = list(map(clean_name, cells))
        if "\0" in "".join(self.names):
            raise InvalidInput(f"{file} is not UTF-8 text; save it as CSV UTF-8")
        self._require_names([row for line, row in opening if line > self.line])
        require_distinct(file, [name for name in self.names if name])

    def records(self, rows: Iterable[Row], *, has_index: bool = True) -> Iterator[Record]:
        header, names = self.names, set(self.names)
        where = f"the header on {self._unit} {self.line}"
        # pandas and R write their row numbers first, under no name.
        places = [place for place, name in enumerate(header) if name or (has_index and not place)]
        for line, row in rows:
            if len(row) <= places[-1]:
                raise self.error_at(line, f"fewer fields than {where}")
            if len(row) > len(places) and (stray := _unnamed(row, places)):
                raise self.error_at(line, f"column {stray} has no name in {where}")
            if clean_name(row[places[-1]]) in names and all(
                clean_name(row[place]) == header[place] for place in places
            ):
                raise self.error_at(line, "the header again; remove it, or add one if it is data")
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


def clean_name(name: object) -> str:
    return " ".join(str(name).replace("\ufeff", "").split())


def filled(row: Sequence[Any]) -> int:
    return sum(bool(str(cell).strip()) for cell in row)


def require_distinct(file: object, names: list[str]) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InvalidInput(f"{file}: two columns are called {name!r}")


def _unnamed(row: Sequence[Any], places: list[int]) -> int | None:
    used = {place for place, cell in enumerate(row) if str(cell).strip()}
    return min((place + 1 for place in used.difference(places)), default=None)
