"""The header of a CSV file or a sheet, and the rows under it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.options import Note
from sedem_stream.ingest.tables.cells import CellType, Record, type_of

LABEL_NAMES = ("label", "class", "target")

NumberedRow = tuple[int, Sequence[Any]]
"""A line's number and its cells."""


class Header:
    """Finds the header among a table's first rows, and names the cells of the later ones."""

    def __init__(
        self, file: str, row_noun: str, opening: Sequence[NumberedRow], note: Note
    ) -> None:
        """Find the header in `opening`, which is the first rows that hold something."""
        self._file = file
        self._row_noun = row_noun
        self._note = note
        if not opening:
            raise InvalidInput(f"{file} is not a table: it is empty")
        self.line, cells = header_row(opening)
        if self.line != opening[0][0]:
            note(f"{file}: {row_noun} {self.line} is taken as the header")
        self._headings = list(map(clean_name, cells))
        """The names as they are written, which may repeat."""
        if "\0" in "".join(self._headings):
            raise InvalidInput(f"{file} is not UTF-8 text; save it as CSV UTF-8")
        if self._looks_like_data([row for line, row in opening if line > self.line]):
            cause = "this looks like data, so a header seems to be missing; add a header"
            raise self.error_at(self.line, cause)
        self.names = numbered_apart(self._headings)

    def records(self, rows: Iterable[NumberedRow], *, has_index: bool = True) -> Iterator[Record]:
        """Name the rows' cells. With `has_index`, the first column needs no heading."""
        where = f"the header on {self._row_noun} {self.line}"
        used = [index for index, name in enumerate(self.names) if name]
        if has_index and not self.names[0]:
            # pandas and R write their row numbers first, under no name.
            used.insert(0, 0)
        for line, row in rows:
            if len(row) <= used[-1]:
                raise self.error_at(line, f"fewer fields than {where}")
            if len(row) > len(used):
                stray = _first_filled_outside(row, used)
                if stray is not None:
                    raise self.error_at(line, f"column {stray + 1} has no name in {where}")
            if not self._repeats_header(row, used):
                yield line, {self.names[index]: row[index] for index in used}
            elif len(used) == 1:
                # A value that repeats the first may show that there is no header.
                raise self.error_at(line, "the header again; remove it, or add one if it is data")
            else:
                self._note(f"{self._file}: left out the rows that repeat the header")

    def error_at(self, line: int, cause: str) -> InvalidInput:
        return InvalidInput(f"{self._file}, {self._row_noun} {line}: {cause}")

    def _repeats_header(self, row: Sequence[Any], used: list[int]) -> bool:
        # One cell settles it for nearly every row.
        if clean_name(row[used[-1]]) != self._headings[used[-1]]:
            return False
        return all(clean_name(row[index]) == self._headings[index] for index in used)

    def _looks_like_data(self, rows: list[Sequence[Any]]) -> bool:
        """Say whether most headings are like the cells under them: numbers, or the same words."""
        headings = {index: name for index, name in enumerate(self._headings) if name}
        numbers = {
            index: name
            for index, name in headings.items()
            if type_of(name) not in (CellType.TEXT, CellType.MISSING)
        }
        # pandas and NumPy number unnamed columns from zero.
        if numbers and list(numbers.values()) == [str(number) for number in range(len(numbers))]:
            return False

        like_data = set(numbers)
        has_label = any(name.casefold() in LABEL_NAMES for name in headings.values())
        if len(headings) > 1 and not has_label:
            cleaned = (list(map(clean_name, row)) for row in rows)
            others = [row for row in cleaned if row != self._headings]
            for index, name in headings.items():
                below = {row[index] for row in others if index < len(row)}
                # A column that has `milk` or nothing under `milk` is a shopping basket's.
                if name in below and below != {name, ""}:
                    like_data.add(index)
        return len(like_data) * 2 > len(headings)


def header_row(opening: Sequence[NumberedRow]) -> NumberedRow:
    """Return the first row that is over half full, as a title, a date or a comment is not."""
    widths = Counter(len(row) for _, row in reversed(opening))
    usual_width, _ = widths.most_common(1)[0]
    fullest = max(count_filled(row) for _, row in opening if len(row) == usual_width)
    return next((line, row) for line, row in opening if count_filled(row) * 2 > fullest)


def clean_name(name: object) -> str:
    return " ".join(str(name).replace("\ufeff", "").split())


def count_filled(row: Sequence[Any]) -> int:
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


def _first_filled_outside(row: Sequence[Any], indices: list[int]) -> int | None:
    filled = {index for index, cell in enumerate(row) if str(cell).strip()}
    return min(filled.difference(indices), default=None)
