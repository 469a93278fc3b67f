"""Printing rows as CSV or JSON Lines. No cell acts as a formula, or controls a terminal."""

import csv
import json
import sys
from typing import Any

from sedem_stream.cli.output.display import plain
from sedem_stream.ingest.tables.label_cells import format_label_set
from sedem_stream.notation.csv_cells import escape_formula


class RowPrinter:
    """Prints rows on standard output. In CSV, the first row's keys are the header."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._needs_header = True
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
            value = format_label_set(value)
        if isinstance(value, dict | list):
            value = json.dumps(value, ensure_ascii=False)
        if not isinstance(value, str):
            return value
        if self._to_terminal:
            value = plain(value).plain
        return escape_formula(value)
