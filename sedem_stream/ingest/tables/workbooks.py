"""The first table of an Excel workbook, a row at a time."""

import io
import math
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from sedem_stream.errors import InvalidInput, LimitExceeded, Refusal
from sedem_stream.ingest.compression import require_modest_expansion
from sedem_stream.ingest.source import Record, listing
from sedem_stream.ingest.tables.header import Header, Row, filled, header_row
from sedem_stream.ingest.tables.lines import OPENING_LINES
from sedem_stream.ingest.tables.merged_cells import Merge, merges_in, unmerged

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
# Excel's own limit on rows. Empty cells count, since a few bytes can stand for thousands of them.
MOST_ROWS, MOST_CELLS = 1 << 20, 50_000_000


class Workbook:
    unit = "row"

    def __init__(self, name: str, file: Path | bytes, note: Callable[[str], object]) -> None:
        self._name, self._file = name, file
        self._size = len(file) if isinstance(file, bytes) else file.stat().st_size
        self._merges: list[Merge] = []
        self._has_read_merges = False
        stored = list(islice(self._modest(self._rows(note)), OPENING_LINES))
        self._width = max((len(row) for _, row in stored), default=0)
        opening = list(self._unmerged(stored, first_sample=math.inf))
        # Under a header of two rows, the lower names the columns. The upper only groups them.
        top = header_row(opening)[0] if opening else 0
        bottom = max((each.bottom for each in self._merges if each.top == top), default=top)
        opening = [row for row in opening if not top <= row[0] < bottom]
        self._header = Header(name, self.unit, opening, note)
        # A table that starts in column B has no row numbers in column A.
        self._has_index = any(row[0] != "" for at, row in opening if at > self._header.line)

    def __iter__(self) -> Iterator[Record]:
        first = self._header.line + 1
        rows = (row for row in self._unmerged(self._rows(), first) if row[0] >= first)
        return self._header.records(self._modest(rows), has_index=self._has_index)

    def _unmerged(self, rows: Iterable[Row], first_sample: float) -> Iterator[Row]:
        padded = map(self._padded, rows)
        return unmerged(padded, self._merges, first_sample) if self._merges else padded

    def _modest(self, rows: Iterable[Row]) -> Iterator[Row]:
        """A text is stored once, however many cells show it."""
        characters = 0
        for number, cells in rows:
            characters += sum(len(cell) for cell in cells if isinstance(cell, str))
            require_modest_expansion(self._name, self._size, characters)
            yield number, cells

    def _opened(self) -> Path | io.BytesIO:
        return io.BytesIO(self._file) if isinstance(self._file, bytes) else self._file

    def _padded(self, row: Row) -> Row:
        """A sheet does not store the empty cells at a row's end."""
        number, cells = row
        return number, [*cells, *[""] * (self._width - len(cells))]

    def _rows(self, note: Callable[[str], object] = lambda text: None) -> Iterator[Row]:
        import openpyxl

        # It warns of styles and extensions that it would lose in saving.
        warnings.filterwarnings("ignore", module="openpyxl")
        try:
            with zipfile.ZipFile(self._opened()) as archive:
                # zipfile unpacks no more than the size that is declared here.
                size = sum(member.file_size for member in archive.infolist())
            require_modest_expansion(self._name, self._size, size)
            book = openpyxl.load_workbook(
                self._opened(), read_only=True, data_only=True, keep_links=False
            )
            with closing(book):
                sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
                for sheet in sheets:
                    # Some programs declare too small a sheet, and openpyxl would stop there.
                    sheet.reset_dimensions()
                chosen = next(filter(_holds_table, sheets), sheets[0])
                if others := listing(sheet.title for sheet in sheets if sheet is not chosen):
                    note(f"{self._name}: read the sheet {chosen.title!r}, and not {others}")
                if not self._has_read_merges:
                    self._merges = merges_in(chosen)
                    self._has_read_merges = True
                yield from self._filled_rows(chosen)
        except Refusal:
            raise
        except Exception as error:  # openpyxl reports damaged files with many types of exception.
            raise InvalidInput(f"cannot read {self._name} as an Excel workbook: {error}") from None

    def _filled_rows(self, sheet: Any) -> Iterator[Row]:
        total = 0
        for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
            if number > MOST_ROWS or (total := total + len(row)) > MOST_CELLS:
                raise LimitExceeded(
                    f"{self._name} has over {MOST_ROWS:,} rows or {MOST_CELLS:,} cells; "
                    "save it as CSV"
                )
            if row.count(None) < len(row):
                cells = ["" if cell is None else cell for cell in row]
                if filled(cells):
                    yield number, cells


def _holds_table(sheet: Any) -> bool:
    """Rather than a cover's few lines of text."""
    rows = islice(sheet.iter_rows(values_only=True), OPENING_LINES)
    return sum(len(row) - row.count(None) > 1 for row in rows) > 1
