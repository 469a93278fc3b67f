"""Rows on standard output, as CSV or JSON Lines. Users' text stays text, also in a spreadsheet."""

import csv
import json
import re
import sys
from typing import Any

from sedem_stream.cli.display import plain
from sedem_stream.ingest.tables.label_cells import OWN_SEPARATOR, SEPARATORS

# What a spreadsheet would run. A sign alone, or before a number, is harmless.
FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.]*\Z))")


class RowPrinter:
    def __init__(self, as_json: bool) -> None:
        self._as_json, self._needs_header = as_json, True
        self._writer = csv.writer(sys.stdout, lineterminator="\n")
        self._to_terminal = sys.stdout.isatty()

    def print(self, row: dict[str, Any]) -> None:
        if self._as_json:
            print(json.dumps(row))
            return
        if self._needs_header:
            self._writer.writerow(map(self._cell, row))
            self._needs_header = False
        self._writer.writerow(map(self._cell, row.values()))

    def _cell(self, value: object) -> object:
        if isinstance(value, tuple):
            # A set of labels, in a form that `sedem feedback` reads back.
            is_plain = all(set(str(label)).isdisjoint(SEPARATORS) for label in value)
            value = OWN_SEPARATOR.join(map(str, value)) if is_plain else list(value)
        if isinstance(value, dict | list):
            value = json.dumps(value, ensure_ascii=False)
        if not isinstance(value, str):
            return value
        # csv quotes only the line ending that it writes, so a carriage return would start a row.
        text = plain(value).plain if self._to_terminal else value.replace("\r", r"\r")
        return f"'{text}" if FORMULA.match(text) else text
