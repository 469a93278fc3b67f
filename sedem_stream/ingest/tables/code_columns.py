"""Which of a table's plain columns hold codes, whose digits are a name and not a number."""

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.options import ReadOptions
from sedem_stream.ingest.tables import columns
from sedem_stream.ingest.tables.cells import CellType
from sedem_stream.ingest.tables.column_profile import ColumnProfile
from sedem_stream.ingest.tables.profile import TableProfile
from sedem_stream.notation.column_names import fold_name, names_codes, names_ids

# Fewer ids may well be in order because someone has listed them so.
FEWEST_COUNTER_STEPS = 32


class CodeColumns:
    """Finds the columns of codes. Their first values decide, so that a pipe is read one way."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._learned = {fold_name(name): kind for name, kind in options.model_inputs.items()}
        self._holds_codes: dict[str, bool] = {}

    def fit(self, profile: TableProfile, names: list[str]) -> list[str]:
        """Return those of `names` whose cells are to be sent as they are written."""
        options = self._options
        categories = columns.named_by("category", profile, options)
        numbers = columns.named_by("number", profile, options)
        for name in names:
            column = profile.columns[name]
            learned = self._learned.get(fold_name(name))
            if name in categories and learned == "number":
                raise InvalidInput(f"the model has learned {name!r} as numbers; teach a new one")
            if columns.find(name, options.given("number")) and learned == "category":
                raise InvalidInput(f"the model has learned {name!r} as categories; teach a new one")
            if name in categories or name in numbers:
                self._holds_codes[name] = name in categories
            elif name not in self._holds_codes and column.has_digits:
                self._holds_codes[name] = learned != "number" and _looks_like_codes(name, column)
                if self._holds_codes[name] and learned in (None, "empty"):
                    options.note(
                        f"{profile.name}: {name!r} is read as categories, since it seems to hold "
                        "codes; if they are quantities, teach a new model with --number"
                    )
        return [name for name in names if self._holds_codes.get(name)]

    def keeps_amounts(self, name: str, column: ColumnProfile) -> bool:
        """Say whether to send `$5` as it is written, since the model knows it as a category."""
        if not column.has_amounts or columns.find(name, self._options.number):
            return False
        return self._learned.get(fold_name(name)) == "category"


def _looks_like_codes(name: str, column: ColumnProfile) -> bool:
    if names_codes(name):
        return not _is_counter(name, column)
    if column.has_amounts:
        return False
    # An IP address or a telephone number has digits in groups that make no number.
    if 2 * column.counts[CellType.DIGIT_GROUPS] > column.filled:
        return True
    return column.has_leading_zeros and not column.has_fractions


def _is_counter(name: str, column: ColumnProfile) -> bool:
    """Say whether ids only count the rows. As categories, they would blur the other columns."""
    trend = column.trend
    changes_in_each_row = trend.changes == column.filled - 1 >= FEWEST_COUNTER_STEPS
    return trend.is_monotonic and changes_in_each_row and names_ids(name)
