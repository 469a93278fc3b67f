"""Fields that few messages have, which must not use up the columns that a model can take."""

from collections import defaultdict

# These limits are a judgement. One message may add this many columns at once. A schema that grows
# by more shows that by its next messages.
MOST_NEW_FIELDS = 64
# From a quarter of a model's 4,096 columns on, no single message adds any.
CROWDED_COLUMNS = 1024
# A field is no longer rare once this many messages have had it.
FEWEST_MESSAGES = 8
MOST_FIELDS_WATCHED = 1 << 16


class RareFields:
    def __init__(self) -> None:
        self._places = defaultdict[int, set[tuple[int, int]]](set)
        """By a field's hash, the messages that have had it. One that is read twice counts once."""

    def among(self, new_fields: list[str], model_columns: int, place: tuple[int, int]) -> list[str]:
        """Return the new fields to leave out of the message at a partition and an offset."""
        if len(new_fields) <= MOST_NEW_FIELDS and model_columns < CROWDED_COLUMNS:
            return []
        if len(self._places) > MOST_FIELDS_WATCHED:
            self._places.clear()
        rare = []
        for name in new_fields:
            places = self._places[hash(name)]
            if len(places) < FEWEST_MESSAGES:
                places.add(place)
                rare.append(name)
        return rare
