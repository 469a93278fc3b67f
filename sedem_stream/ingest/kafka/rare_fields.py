"""Fields that few messages have, which must not use up the columns that a model can take."""

from collections import defaultdict

# A schema that grows by more at once shows that by its next messages.
MOST_NEW_FIELDS = 64
# From a quarter of a model's 4,096 columns on, no single message adds any.
CROWDED_COLUMNS = 1024
FEWEST_MESSAGES = 8
MOST_FIELDS_WATCHED = 1 << 16


class StrayFields:
    def __init__(self) -> None:
        self._places = defaultdict[int, set[tuple[int, int]]](set)
        """The messages that have had each field, by its name's hash. One may be read twice."""

    def among(self, new: list[str], columns: int, place: tuple[int, int]) -> list[str]:
        """Return which of a message's new fields to leave out, for a model of so many columns."""
        if len(new) <= MOST_NEW_FIELDS and columns < CROWDED_COLUMNS:
            return []
        if len(self._places) > MOST_FIELDS_WATCHED:
            self._places.clear()
        strays = []
        for name in new:
            places = self._places[hash(name)]
            if len(places) < FEWEST_MESSAGES:
                places.add(place)
                strays.append(name)
        return strays
