"""The first table of an Excel workbook, a row at a time."""

import io
import math
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from sedem_stream.errors import InvalidInput, LimitExceeded, Refusal
from sedem_stream.ingest.compression import refuse_bomb
from sedem_stream.ingest.options import Note
from sedem_stream.ingest.tables.cells import Record
from sedem_stream.ingest.tables.header import Header, NumberedRow, count_filled, header_row
from sedem_stream.ingest.tables.lines import OPENING_LINES
from sedem_stream.ingest.tables.merged_cells import MergedRange, merges_in, unmerged
from sedem_stream.ingest.wording import listing

# This is Excel's own limit.
MOST_ROWS = 1 << 20
# Empty cells count too, since a few bytes can stand for thousands of them.
MOST_CELLS = 50_000_000


class Workbook:
    """The records of the first visible sheet that holds a table."""

    row_noun = "row"

    def __init__(self, name: str, file: Path | bytes, note: Note) -> None:
        self._name = name
        self._file = file
        self._packed_bytes = len(file) if isinstance(file, bytes) else file.stat().st_size
        self._merges: list[MergedRange] = []
        self._has_read_merges = False
        stored = list(islice(self._refusing_bombs(self._rows(note)), OPENING_LINES))
        self._width = max((len(row) for _, row in stored), default=0)
        opening = self._without_group_headings(list(self._unmerged(stored, first_sample=math.inf)))
        self._header = Header(name, self.row_noun, opening, note)
        # A table that starts in column B has no row numbers in column A.
        self._has_index = any(row[0] != "" for line, row in opening if line > self._header.line)

    def __iter__(self) -> Iterator[Record]:
        first_sample = self._header.line + 1
        rows = self._unmerged(self._rows(), first_sample)
        samples = ((line, row) for line, row in rows if line >= first_sample)
        return self._header.records(self._refusing_bombs(samples), has_index=self._has_index)

    def _without_group_headings(self, opening: list[NumberedRow]) -> list[NumberedRow]:
        """Of a header that is merged over several rows, keep the lowest, which has the names."""
        top = header_row(opening)[0] if opening else 0
        bottom = max((merge.bottom for merge in self._merges if merge.top == top), default=top)
        return [(line, row) for line, row in opening if not top <= line < bottom]

    def _unmerged(self, rows: Iterable[NumberedRow], first_sample: float) -> Iterator[NumberedRow]:
        padded = map(self._padded, rows)
        return unmerged(padded, self._merges, first_sample) if self._merges else padded

    def _refusing_bombs(self, rows: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
        """Count the texts as they are read, since one is stored once however many cells show it."""
        characters = 0
        for number, cells in rows:
            characters += sum(len(cell) for cell in cells if isinstance(cell, str))
            refuse_bomb(self._name, self._packed_bytes, characters)
            yield number, cells

    def _opened(self) -> Path | io.BytesIO:
        return io.BytesIO(self._file) if isinstance(self._file, bytes) else self._file

    def _padded(self, row: NumberedRow) -> NumberedRow:
        """Add the empty cells at a row's end, which a sheet does not store."""
        number, cells = row
        padding = [""] * (self._width - len(cells))
        return number, [*cells, *padding]

    def _rows(self, note: Note = lambda text: None) -> Iterator[NumberedRow]:
        """Open the workbook, choose its sheet, and yield the rows that hold something."""
        import openpyxl

        # It warns of styles and extensions that it would lose in saving.
        warnings.filterwarnings("ignore", module="openpyxl")
        try:
            with zipfile.ZipFile(self._opened()) as archive:
                # zipfile unpacks no more than the size that is declared here.
                size = sum(member.file_size for member in archive.infolist())
            refuse_bomb(self._name, self._packed_bytes, size)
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

    def _filled_rows(self, sheet: Any) -> Iterator[NumberedRow]:
        cell_count = 0
        for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
            cell_count += len(row)
            if number > MOST_ROWS or cell_count > MOST_CELLS:
                raise LimitExceeded(
                    f"{self._name} has over {MOST_ROWS:,} rows or {MOST_CELLS:,} cells; "
                    "save it as CSV"
                )
            if row.count(None) < len(row):
                cells = ["" if cell is None else cell for cell in row]
                if count_filled(cells):
                    yield number, cells


def _holds_table(sheet: Any) -> bool:
    """Say whether two of a sheet's first rows have several cells, as a cover's lines do not."""
    rows = islice(sheet.iter_rows(values_only=True), OPENING_LINES)
    return sum(len(row) - row.count(None) > 1 for row in rows) > 1
