"""The watch for a column of categories whose strings turn out to be texts."""

from collections import Counter, defaultdict

import numpy as np

from sedem_client.batch import NO_CATEGORY, Table
from sedem_client.texts import HEAD, PHRASES, are_texts

# A column's strings are judged in windows that double from the first length to the last. So one
# that was empty is soon taken up, and one that has long held categories takes more evidence.
FIRST_WINDOW = PHRASES
LAST_WINDOW = 256
# A few long strings that recur are categories, such as the five or seven answers of a survey.
FEWEST_DISTINCT = 8


class StringWindows:
    """Each column's latest strings. They are not stored, so a restart begins them anew."""

    def __init__(self) -> None:
        self._windows = defaultdict[str, list[str]](list)
        self._judged = Counter[str]()

    def add(self, table: Table) -> list[str]:
        """Return the columns whose strings have now shown to be texts."""
        texts = []
        has_string = table.codes != NO_CATEGORY
        for place in np.flatnonzero(has_string.any(0)).tolist():
            name = table.columns[place]
            window = self._windows[name]
            codes = table.codes[has_string[:, place], place][-LAST_WINDOW:].tolist()
            window += [table.categories[code][:HEAD] for code in codes]
            if len(window) < min(max(self._judged[name], FIRST_WINDOW), LAST_WINDOW):
                continue
            self._judged[name] += len(window)
            del self._windows[name]
            if len(set(window)) >= FEWEST_DISTINCT and are_texts(window):
                texts.append(name)
        return texts
