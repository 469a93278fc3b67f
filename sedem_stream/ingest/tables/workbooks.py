"""The first table of an Excel workbook, a row at a time."""

import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from sedem_stream.errors import InvalidInput, LimitExceeded, Refusal
from sedem_stream.ingest.compression import require_modest_expansion
from sedem_stream.ingest.source import Record, listing
from sedem_stream.ingest.tables.header import Header, Row, filled
from sedem_stream.ingest.tables.lines import OPENING_LINES

# Excel's own limit on rows. Empty cells count, since a few bytes can stand for thousands of them.
MOST_ROWS, MOST_CELLS = 1 << 20, 50_000_000


class Workbook:
    unit = "row"

    def __init__(self, path: Path, note: Callable[[str], object]) -> None:
        self._path = path
        opening = list(islice(self._rows(note), OPENING_LINES))
        self._width = max((len(row) for _, row in opening), default=0)
        self._header = Header(str(path), self.unit, list(map(self._padded, opening)), note)
        # A table that starts in column B has no row numbers in column A.
        self._has_index = any(row[0] != "" for at, row in opening if at > self._header.line)

    def __iter__(self) -> Iterator[Record]:
        rows = (self._padded(row) for row in self._rows() if row[0] > self._header.line)
        return self._header.records(rows, has_index=self._has_index)

    def _padded(self, row: Row) -> Row:
        """A sheet does not store the empty cells at a row's end."""
        number, cells = row
        return number, [*cells, *[""] * (self._width - len(cells))]

    def _rows(self, note: Callable[[str], object] = lambda text: None) -> Iterator[Row]:
        import openpyxl

        # It warns of styles and extensions that it would lose in saving.
        warnings.filterwarnings("ignore", module="openpyxl")
        try:
            with zipfile.ZipFile(self._path) as archive:
                # zipfile unpacks no more than the size that is declared here.
                size = sum(member.file_size for member in archive.infolist())
            require_modest_expansion(self._path, self._path.stat().st_size, size)
            book = openpyxl.load_workbook(
                self._path, read_only=True, data_only=True, keep_links=False
            )
            with closing(book):
                sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
                for sheet in sheets:
                    # Some programs declare too small a sheet, and openpyxl would stop there.
                    sheet.reset_dimensions()
                chosen = next(filter(_holds_table, sheets), sheets[0])
                if others := listing(sheet.title for sheet in sheets if sheet is not chosen):
                    note(f"{self._path}: read the sheet {chosen.title!r}, and not {others}")
                yield from self._filled_rows(chosen)
        except Refusal:
            raise
        except Exception as error:  # openpyxl reports damaged files with many types of exception.
            raise InvalidInput(f"cannot read {self._path} as an Excel workbook: {error}") from None

    def _filled_rows(self, sheet: Any) -> Iterator[Row]:
        total, characters, size = 0, 0, self._path.stat().st_size
        for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
            if number > MOST_ROWS or (total := total + len(row)) > MOST_CELLS:
                raise LimitExceeded(
                    f"{self._path} has over {MOST_ROWS:,} rows or {MOST_CELLS:,} cells; "
                    "save it as CSV"
                )
            if row.count(None) < len(row):
                cells = ["" if cell is None else cell for cell in row]
                # A text is stored once, however many cells show it.
                characters += sum(len(cell) for cell in cells if isinstance(cell, str))
                require_modest_expansion(self._path, size, characters)
                if filled(cells):
                    yield number, cells


def _holds_table(sheet: Any) -> bool:
    """Rather than a cover's few lines of text."""
    rows = islice(sheet.iter_rows(values_only=True), OPENING_LINES)
    return sum(len(row) - row.count(None) > 1 for row in rows) > 1
