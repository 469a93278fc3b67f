"""The three table formats, each as numbered rows of raw cells under their columns' names."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.cells import CellType, type_of
from sedem_stream.ingest.lines import Lines

Record = tuple[int, dict[str, Any]]

# The comma is last, to lose a tie: it is also a decimal mark.
SEPARATORS = "\t;|,"
PARQUET_ROWS = 256
# Without a buffer, Arrow reads each column of a row group whole, which is often the whole file.
PARQUET_BUFFER_BYTES = 1 << 16


def clean_name(name: str) -> str:
    return " ".join(name.replace("\ufeff", "").split())


class Delimited:
    """CSV and TSV. pandas and Arrow are no help here: they hide short rows and line numbers."""

    unit = "line"

    def __init__(self, lines: Lines, note: Callable[[str], object]) -> None:
        self._lines, self._name = lines, lines.name
        openings = {separator: _split(lines.opening, separator) for separator in SEPARATORS}
        self.separator = max(openings, key=lambda separator: _regularity(openings[separator]))
        if not (rows := openings[self.separator]):
            raise InvalidInput(f"{self._name} is not a table: it is empty")
        # A title, a date or a comment fills few of a table's columns.
        width = Counter(len(row) for _, row in reversed(rows)).most_common(1)[0][0]
        fullest = max(_filled(row) for _, row in rows if len(row) == width)
        self._header_line, header = next(each for each in rows if _filled(each[1]) * 2 > fullest)
        if self._header_line != rows[0][0]:
            note(f"{self._name}: line {self._header_line} is taken as the header")
        self._header = list(map(clean_name, header))
        self._check_header()

    def __iter__(self) -> Iterator[Record]:
        header, names = self._header, set(self._header)
        # pandas and R write their row numbers first, under no name.
        places = [place for place, name in enumerate(header) if name or not place]
        for line, row in self._rows():
            if len(row) <= places[-1]:
                raise self._error(line, f"fewer fields than the header on line {self._header_line}")
            if len(row) > len(places) and (stray := _unnamed(row, places)):
                raise self._error(
                    line, f"column {stray} has no name in the header on line {self._header_line}"
                )
            if clean_name(row[places[-1]]) in names and all(
                clean_name(row[p]) == header[p] for p in places
            ):
                raise self._error(line, "the header again; remove it")
            yield line, {header[place]: row[place] for place in places}

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        lines = iter(self._lines)
        for _ in range(self._header_line):
            next(lines)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        line = self._header_line + 1
        try:
            for row in reader:
                if any(map(str.strip, row)):
                    yield line, row
                line = self._header_line + reader.line_num + 1
        except csv.Error as error:
            raise self._error(line, f"a quotation mark is out of place ({error})") from None

    def _check_header(self) -> None:
        names = [name for name in self._header if name]
        numbers = [name for name in names if type_of(name) not in (CellType.TEXT, CellType.MISSING)]
        # pandas and NumPy number unnamed columns from zero.
        if len(numbers) * 2 > len(names) and numbers != [str(n) for n in range(len(numbers))]:
            raise self._error(self._header_line, "it holds numbers; add a header above it")
        if "\0" in "".join(names):
            raise InvalidInput(f"{self._name} is not UTF-8 text; save it as CSV UTF-8")
        _require_distinct(self._name, names)

    def _error(self, line: int, cause: str) -> InvalidInput:
        return InvalidInput(f"{self._name}, line {line}: {cause}")


class JsonLines:
    unit = "line"

    def __init__(self, lines: Lines) -> None:
        self._lines = lines

    def __iter__(self) -> Iterator[Record]:
        for number, line in enumerate(self._lines, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line, object_pairs_hook=_with_clean_names)
                if not isinstance(row, dict):
                    raise ValueError(f"it holds a {type(row).__name__}")
            except (ValueError, RecursionError) as error:
                cause = error.msg if isinstance(error, json.JSONDecodeError) else error
                raise InvalidInput(
                    f"{self._lines.name}, line {number}: not one JSON object ({cause}); "
                    "JSON Lines has one on each line"
                ) from None
            yield number, row


class Parquet:
    unit = "row"

    def __init__(self, path: Path) -> None:
        self._path = path

    def __iter__(self) -> Iterator[Record]:
        import pyarrow
        import pyarrow.parquet

        try:
            with pyarrow.parquet.ParquetFile(
                self._path, buffer_size=PARQUET_BUFFER_BYTES, pre_buffer=False
            ) as file:
                names = list(map(clean_name, file.schema_arrow.names))
                _require_distinct(self._path, names)
                batches = file.iter_batches(PARQUET_ROWS)
                rows = (row for each in batches for row in each.rename_columns(names).to_pylist())
                yield from enumerate(rows, 1)
        except (pyarrow.ArrowException, OverflowError, UnicodeError) as error:
            raise InvalidInput(f"cannot read {self._path} as Parquet: {error}") from None


Records = Delimited | JsonLines | Parquet


def records_in(lines: Lines, note: Callable[[str], object]) -> Records:
    """A pipe has no suffix, so its text must say which format it is in."""
    is_named_so = lines.name.lower().endswith((".jsonl", ".ndjson", ".json"))
    if is_named_so or re.match(r"\s*(\{|\[\s*[\[{])", "".join(lines.opening)):
        return JsonLines(lines)
    return Delimited(lines, note)


def _split(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The rows that hold something, each with its last line's number."""
    reader, rows = csv.reader(lines, delimiter=separator, skipinitialspace=True), []
    with suppress(csv.Error):
        for row in reader:
            rows.append((reader.line_num, row))
    return [(line, row) for line, row in rows if _filled(row)]


def _regularity(rows: list[tuple[int, list[str]]]) -> float:
    """The share of rows that agree on a width of several columns."""
    widths = Counter(len(row) for _, row in rows if len(row) > 1)
    return max(widths.values()) / len(rows) if widths else 0


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _unnamed(row: list[str], places: list[int]) -> int | None:
    filled = {place for place, cell in enumerate(row) if cell.strip()}
    return min((place + 1 for place in filled.difference(places)), default=None)


def _with_clean_names(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    row = {clean_name(name): cell for name, cell in pairs}
    if len(row) < len(pairs):
        raise ValueError("it has a key twice")
    return row


def _require_distinct(file: object, names: list[str]) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InvalidInput(f"{file}: two columns are called {name!r}")
