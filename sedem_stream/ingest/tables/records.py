"""The table formats, each read as numbered rows of raw cells under their columns' names."""

import json
import re
from collections.abc import Iterator
from typing import Any

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.options import ReadOptions
from sedem_stream.ingest.tables.cells import Record
from sedem_stream.ingest.tables.delimited import Delimited
from sedem_stream.ingest.tables.fasttext import FastText, is_fasttext
from sedem_stream.ingest.tables.header import clean_name
from sedem_stream.ingest.tables.lines import Lines
from sedem_stream.ingest.tables.parquet import Parquet
from sedem_stream.ingest.tables.workbooks import Workbook

_JSON_NAME = re.compile(r"\.(jsonl?|ndjson)(\.gz|\.bz2|\.xz)?$")
_JSON_OPENING = re.compile(r"\s*(\{|\[\s*[\[{])")


class JsonLines:
    row_noun = "line"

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
"""A format yields a `Record` for each row, and has a `row_noun` for messages to call one by."""


def records_in(lines: Lines, options: ReadOptions) -> Records:
    """Choose a text's format, mainly by its first lines, since a pipe has no suffix."""
    if is_fasttext(lines):
        return FastText(lines)
    if _JSON_NAME.search(lines.name.lower()) or _JSON_OPENING.match("".join(lines.opening)):
        return JsonLines(lines)
    may_be_prose = options.model_takes == "text" and not options.needs_labels
    return Delimited(lines, options.note, may_be_prose=may_be_prose)


def json_object(text: str) -> dict[str, Any]:
    """Parse one line of JSON Lines, or one message of a topic."""
    try:
        row = json.loads(text, object_pairs_hook=_with_clean_names)
        if not isinstance(row, dict):
            raise ValueError(f"it holds a {type(row).__name__}")
    except (ValueError, RecursionError) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else error
        raise InvalidInput(f"not one JSON object ({cause})") from None
    return row


def _with_clean_names(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    row = {clean_name(name): cell for name, cell in pairs}
    if len(row) < len(pairs):
        raise ValueError("it has a key twice")
    return row
