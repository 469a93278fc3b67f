"""Columns that only say when, or in what order, the rows were labelled.

People label one topic after another. A clock or a counter then gives every label away in the file
that is taught, and misleads on every later one.
"""

from collections import Counter
from collections.abc import Collection, Iterable

from sedem_client.dates import date_columns
from sedem_client.targets import Target, labels_in
from sedem_stream.ingest.remembered import is_learned
from sedem_stream.ingest.source import Label, ReadOptions, listing
from sedem_stream.ingest.tables import columns
from sedem_stream.ingest.tables.date_columns import holds_dates
from sedem_stream.ingest.tables.profile import ColumnProfile, TableProfile
from sedem_stream.notation.column_names import labelling_columns, names_order

# With fewer rows in all, or for each label, labels may stand together by chance.
FEWEST_ROWS, FEWEST_ROWS_PER_LABEL = 32, 4
# Halfway between shuffled labels, at 0, and sorted ones, at 1.
MOST_SORTEDNESS = 0.5


class LabelOrder:
    """How far a table's rows are sorted by label. Its size depends on the labels alone."""

    def __init__(self) -> None:
        self._rows = 0
        self._counts = Counter[Label | None]()
        self._position_sums = Counter[Label | None]()

    def add(self, target: Target) -> None:
        """Count a row. To sort by a cell of several labels is to sort by its first."""
        label = next(iter(labels_in(target)), None)
        self._counts[label] += 1
        self._position_sums[label] += self._rows
        self._rows += 1

    @property
    def is_sorted(self) -> bool | None:
        """None if there are too few rows to tell.

        The measure is the share of the variance of the rows' positions that their labels explain
        (the correlation ratio), over the share that they would explain if they were sorted.
        """
        rows = self._rows
        if rows < max(FEWEST_ROWS, FEWEST_ROWS_PER_LABEL * len(self._counts)):
            return None
        if len(self._counts) == 1:
            return True
        middle = (rows - 1) / 2
        explained = sum(
            count * (self._position_sums[label] / count - middle) ** 2
            for label, count in self._counts.items()
        )
        if_sorted = (rows**3 - sum(count**3 for count in self._counts.values())) / 12
        return explained > MOST_SORTEDNESS * if_sorted


def are_sorted(labels: Iterable[Target]) -> bool | None:
    order = LabelOrder()
    for label in labels:
        order.add(label)
    return order.is_sorted


def order_columns(
    profile: TableProfile,
    inputs: list[str],
    is_sorted: bool | None,
    options: ReadOptions,
    sent: Collection[str],
) -> list[str]:
    """Return those of `inputs` to leave out. One that is learned, or `sent` already, stays.

    One that was left out of an earlier file is taken up once the labels no longer follow it.
    """
    kept = {
        name
        for option in ("date", "number", "category", "text")
        for name in columns.told(option, profile, options)
    }
    kept.update(name for name in inputs if name in sent or date_columns(name)[0] in sent)
    left_out = labelling_columns(profile.columns)
    if is_sorted is not False:
        left_out += columns.among(options.order, inputs)
    if is_sorted:
        left_out += [name for name in inputs if _follows_rows(name, profile.columns[name])]
    left_out = [n for n in inputs if n in left_out and n not in kept and not is_learned(n, options)]
    if not left_out or len(left_out) == len(inputs):
        return []
    if options.purpose == "learn":
        options.note(
            f"{profile.name}: left out {listing(left_out)}, which seem to tell only when or how "
            "rows were labelled; to learn such a column, give --date, --number or --category"
        )
    return left_out


def _follows_rows(name: str, column: ColumnProfile) -> bool:
    if holds_dates(column):
        return column.dates.is_monotonic
    # A file may well be sorted by a quantity that decides its labels, or by a few shops' ids.
    trend = column.trend
    return trend.is_monotonic and 2 * trend.changes > column.present and names_order(name)
