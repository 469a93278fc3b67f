"""The table formats, each as numbered rows of raw cells under their columns' names."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.source import ReadOptions, Record
from sedem_stream.ingest.tables.cells import GAP_WORDS, Quoted
from sedem_stream.ingest.tables.fasttext import FastText, is_fasttext
from sedem_stream.ingest.tables.header import Header, Row, clean_name, filled
from sedem_stream.ingest.tables.lines import Lines
from sedem_stream.ingest.tables.parquet import Parquet
from sedem_stream.ingest.tables.text_columns import is_phrase
from sedem_stream.ingest.tables.workbooks import Workbook

# The comma is last, to lose a tie: it is also a decimal mark.
SEPARATORS = "\t;|,"
NO_SEPARATOR = "\x1e"
# Room for the widest vector. The default, 131,072, is too little for some embeddings.
LONGEST_CELL = 1 << 19
_QUOTED_GAP = re.compile(f'"(?:{"|".join(map(re.escape, GAP_WORDS - {""}))})"', re.IGNORECASE)


class Delimited:
    """CSV and TSV. pandas and Arrow are no help here: they hide short rows and line numbers."""

    unit = "line"

    def __init__(self, lines: Lines, note: Callable[[str], object], is_prose: bool) -> None:
        """Prose may be one column, whose commas are not quoted."""
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
        self._lines = lines
        openings = {separator: _split(lines.opening, separator) for separator in SEPARATORS}
        self.separator = max(openings, key=lambda separator: _regularity(openings[separator]))
        if is_prose and _is_one_column(openings[self.separator]):
            self.separator, openings[NO_SEPARATOR] = (
                NO_SEPARATOR,
                _split(lines.opening, NO_SEPARATOR),
            )
        self._header = Header(lines.name, self.unit, openings[self.separator], note)
        self.names = self._header.names

    def __iter__(self) -> Iterator[Record]:
        return self._header.records(self._rows())

    def _rows(self) -> Iterator[Row]:
        first, taken = self._header.line, list[str]()

        def lines() -> Iterator[str]:
            for text in islice(self._lines, first, None):
                taken.append(text)
                yield text

        reader = csv.reader(lines(), delimiter=self.separator, skipinitialspace=True, strict=True)
        line = first + 1
        try:
            for row in reader:
                text = "".join(taken)
                taken.clear()
                if any(map(str.strip, row)):
                    yield line, _with_quoting(row, text) if _QUOTED_GAP.search(text) else row
                line = first + reader.line_num + 1
        except csv.Error as error:
            cause = f"a quotation mark is out of place ({error})"
            raise self._header.error_at(line, cause) from None


class JsonLines:
    unit = "line"

    def __init__(self, lines: Lines) -> None:
        self._lines = lines

    def __iter__(self) -> Iterator[Record]:
        for number, line in enumerate(self._lines, 1):
            if not line.strip():
                continue
            try:
                row = json_object(line)
            except InvalidInput as error:
                raise InvalidInput(
                    f"{self._lines.name}, line {number}: {error}; JSON Lines has one on each line"
                ) from None
            yield number, row


Records = Delimited | FastText | JsonLines | Parquet | Workbook


def records_in(lines: Lines, options: ReadOptions) -> Records:
    """A pipe has no suffix, so its text must say which format it is in."""
    if is_fasttext(lines):
        return FastText(lines)
    is_named_so = re.search(r"\.(jsonl?|ndjson)(\.gz|\.bz2|\.xz)?$", lines.name.lower())
    if is_named_so or re.match(r"\s*(\{|\[\s*[\[{])", "".join(lines.opening)):
        return JsonLines(lines)
    return Delimited(
        lines, options.note, options.model_takes == "text" and not options.needs_labels
    )


def json_object(text: str) -> dict[str, Any]:
    """One line of JSON Lines, or one message of a topic."""
    try:
        row = json.loads(text, object_pairs_hook=_with_clean_names)
        if not isinstance(row, dict):
            raise ValueError(f"it holds a {type(row).__name__}")
    except (ValueError, RecursionError) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else error
        raise InvalidInput(f"not one JSON object ({cause})") from None
    return row


def _split(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The rows that hold something, each with its last line's number."""
    reader, rows = csv.reader(lines, delimiter=separator, skipinitialspace=True), []
    with suppress(csv.Error):
        for row in reader:
            rows.append((reader.line_num, row))
    return [(line, row) for line, row in rows if filled(row)]


def _regularity(rows: list[tuple[int, list[str]]]) -> float:
    """The share of rows that agree on a width of several columns."""
    widths = Counter(len(row) for _, row in rows if len(row) > 1)
    return max(widths.values()) / len(rows) if widths else 0


def _is_one_column(rows: list[tuple[int, list[str]]]) -> bool:
    """Rather than a table under a title, whose first wide row would be a header."""
    wide = [row for _, row in rows if len(row) > 1]
    if not wide or len(rows[0][1]) > 1:
        return not wide
    return 2 * len(wide) < len(rows) or any(map(is_phrase, wide[0]))


def _with_quoting(row: list[str], text: str) -> list[str]:
    """Mark the cells that `text` quotes, which `csv` does not tell before Python 3.13."""
    cells, at = list[str](), 0
    for cell in row:
        while text.startswith(" ", at):
            at += 1
        is_quoted = text.startswith('"', at)
        cells.append(Quoted(cell) if is_quoted else cell)
        at += len(cell) + 1 + is_quoted * (2 + cell.count('"'))
    return cells


def _with_clean_names(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    row = {clean_name(name): cell for name, cell in pairs}
    if len(row) < len(pairs):
        raise ValueError("it has a key twice")
    return row
