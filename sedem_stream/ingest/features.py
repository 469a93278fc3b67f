"""From a table's checked rows to the model's input: vectors, or cells by name."""

from typing import Any

import numpy as np

from sedem_client.dates import date_columns
from sedem_stream.ingest import columns
from sedem_stream.ingest.cells import value_of
from sedem_stream.ingest.date_columns import cells_of, date_order, is_date_column
from sedem_stream.ingest.profile import TableProfile
from sedem_stream.ingest.source import ReadOptions


class Features:
    def __init__(self, label: str | None, separator: str | None, options: ReadOptions) -> None:
        self._label, self._separator, self._options = label, separator, options
        self._mark = options.decimal
        self._is_date: dict[str, bool] = {}
        """A column's first values settle this, so that a pipe is read one way throughout."""

    def fit(self, profile: TableProfile) -> None:
        """Choose how each column is read, or refuse the table. A pipe is fitted for each batch."""
        options = self._options
        inputs = columns.input_columns(profile, self._label, options)
        mixed = {columns.require(profile.name, name, profile.columns) for name in options.mixed}
        self._list_column = inputs[0] if profile.columns[inputs[0]].shapes else None
        self._vector = None
        if not self._list_column:
            self._vector = columns.vector_columns(profile, inputs, options)
        dates = [] if self._vector else [name for name in inputs if self._has_dates(profile, name)]
        parts = {part: name for name in dates for part in date_columns(name)}
        plain = [name for name in inputs if name not in dates]
        self._sent = columns.model_column_names(profile.name, [*plain, *parts], options)
        self._plain = [name for name in plain if name in self._sent]
        self._orders = {
            name: date_order(profile, name, options, may_mix=name in mixed)
            for name in dict.fromkeys(name for part, name in parts.items() if part in self._sent)
        }
        self._mark = self._mark or profile.decimal_mark(self._plain, self._separator)
        for name in self._plain:
            profile.check_feature(name, self._mark or ".", may_mix=name in mixed)
            for warning in profile.warnings(name):
                options.note(warning)

    def __call__(self, rows: list[dict[str, Any]]) -> Any:
        mark = self._mark or "."
        if self._list_column:
            return np.array([row[self._list_column] for row in rows])
        if self._vector:
            return np.array([[value_of(row[name], mark) for name in self._vector] for row in rows])
        return [self._cells(row, mark) for row in rows]

    def _cells(self, row: dict[str, Any], mark: str) -> dict[str, Any]:
        cells = {name: value_of(row.get(name), mark) for name in self._plain}
        for name, order in self._orders.items():
            cells |= cells_of(name, row.get(name), order)
        return {to: cells[name] for name, to in self._sent.items()}

    def _has_dates(self, profile: TableProfile, name: str) -> bool:
        if name in self._is_date:
            return self._is_date[name]
        answer = is_date_column(profile, name, self._options)
        if profile.columns[name].present:
            self._is_date[name] = answer
        return answer
