"""CSV and TSV. pandas and Arrow are no help here: they hide short rows and line numbers."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from sedem_stream.ingest.options import Note
from sedem_stream.ingest.tables.cells import GAP_WORDS, Quoted, Record
from sedem_stream.ingest.tables.header import Header, NumberedRow, count_filled
from sedem_stream.ingest.tables.lines import Lines
from sedem_stream.ingest.tables.text_profile import is_phrase

# The comma is last, to lose a tie: it is also a decimal mark.
DELIMITERS = "\t;|,"
# This control character is in no text, so it leaves each line whole.
NO_DELIMITER = "\x1e"
# The widest vector needs this. The default, 131,072, is too little for some embeddings.
MOST_CELL_CHARACTERS = 1 << 19

_ANY_GAP_WORD = "|".join(map(re.escape, GAP_WORDS - {""}))
_QUOTED_GAP = re.compile(f'"(?:{_ANY_GAP_WORD})"', re.IGNORECASE)


class Delimited:
    """The records of a text table, whose delimiter and header are found from its first lines."""

    row_noun = "line"

    def __init__(self, lines: Lines, note: Note, *, may_be_prose: bool) -> None:
        """With `may_be_prose`, the file may be one column of texts whose commas are not quoted."""
        csv.field_size_limit(max(csv.field_size_limit(), MOST_CELL_CHARACTERS))
        self._lines = lines
        openings = {delimiter: _split(lines.opening, delimiter) for delimiter in DELIMITERS}
        self.delimiter = max(openings, key=lambda delimiter: _regularity(openings[delimiter]))
        opening = openings[self.delimiter]
        if may_be_prose and _is_one_column(opening):
            self.delimiter = NO_DELIMITER
            opening = _split(lines.opening, NO_DELIMITER)
        self._header = Header(lines.name, self.row_noun, opening, note)
        self.names = self._header.names

    def __iter__(self) -> Iterator[Record]:
        return self._header.records(self._rows())

    def _rows(self) -> Iterator[NumberedRow]:
        """Yield the filled rows under the header, each with the number of its first line."""
        header_line = self._header.line
        lines_of_row = list[str]()

        def remembering_lines() -> Iterator[str]:
            for text in islice(self._lines, header_line, None):
                lines_of_row.append(text)
                yield text

        reader = csv.reader(
            remembering_lines(), delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        line = header_line + 1
        try:
            for row in reader:
                text = "".join(lines_of_row)
                lines_of_row.clear()
                if any(map(str.strip, row)):
                    yield line, _with_quoting(row, text) if _QUOTED_GAP.search(text) else row
                line = header_line + reader.line_num + 1
        except csv.Error as error:
            cause = f"a quotation mark is out of place ({error})"
            raise self._header.error_at(line, cause) from None


def _split(lines: list[str], delimiter: str) -> list[NumberedRow]:
    """Return the rows that hold something, each with the number of its last line."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[NumberedRow] = []
    with suppress(csv.Error):
        for row in reader:
            if count_filled(row):
                rows.append((reader.line_num, row))
    return rows


def _regularity(rows: list[NumberedRow]) -> float:
    """Return the share of rows that agree on a width of several columns."""
    widths = Counter(len(row) for _, row in rows if len(row) > 1)
    return max(widths.values()) / len(rows) if widths else 0


def _is_one_column(rows: list[NumberedRow]) -> bool:
    """Tell a column of texts from a table under a title, whose first wide row is a header."""
    wide = [row for _, row in rows if len(row) > 1]
    if not wide:
        return True
    _, first_row = rows[0]
    if len(first_row) > 1:
        return False
    return 2 * len(wide) < len(rows) or any(map(is_phrase, wide[0]))


def _with_quoting(row: list[str], text: str) -> list[str]:
    """Mark the cells that `text` quotes, which `csv` does not tell before Python 3.13."""
    cells = list[str]()
    start = 0
    for cell in row:
        while text.startswith(" ", start):
            start += 1
        is_quoted = text.startswith('"', start)
        cells.append(Quoted(cell) if is_quoted else cell)
        # A quoted cell has two marks around it, and doubles each one inside.
        added_marks = 2 + cell.count('"') if is_quoted else 0
        start += len(cell) + added_marks + 1
    return cells
