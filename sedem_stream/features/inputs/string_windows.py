"""Noticing, after the warm-up, that a column of categories has come to hold texts."""

from collections import Counter, defaultdict

import numpy as np

from sedem_client.batch import NO_CATEGORY, Table
from sedem_client.texts import HEAD_CHARACTERS, MIN_DISTINCT_PHRASES, are_texts

# A column's strings are judged in windows whose length doubles between these two. So a column that
# was empty is soon judged, and one that has long held categories takes more evidence.
MIN_WINDOW_STRINGS = MIN_DISTINCT_PHRASES
MAX_WINDOW_STRINGS = 256
# A few long strings that recur are categories, such as the five or seven answers of a survey.
MIN_DISTINCT_STRINGS = 8


class StringWindows:
    """Each column's latest strings. They are not stored, so they start empty after a restart."""

    def __init__(self) -> None:
        self._windows = defaultdict[str, list[str]](list)
        self._strings_judged = Counter[str]()

    def add(self, table: Table) -> list[str]:
        """Add the table's strings, and return the columns that have now shown to hold texts."""
        text_columns = []
        has_string = table.codes != NO_CATEGORY
        for index in np.flatnonzero(has_string.any(0)).tolist():
            column = table.columns[index]
            codes = table.codes[has_string[:, index], index][-MAX_WINDOW_STRINGS:]
            window = self._windows[column]
            window += [table.categories[code][:HEAD_CHARACTERS] for code in codes.tolist()]
            if len(window) < self._window_length(column):
                continue
            self._strings_judged[column] += len(window)
            del self._windows[column]
            if len(set(window)) >= MIN_DISTINCT_STRINGS and are_texts(window):
                text_columns.append(column)
        return text_columns

    def _window_length(self, column: str) -> int:
        return min(max(self._strings_judged[column], MIN_WINDOW_STRINGS), MAX_WINDOW_STRINGS)
