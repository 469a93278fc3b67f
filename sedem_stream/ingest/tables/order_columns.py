"""Columns that only say when, or in what order, the rows were labelled.

People label one topic after another. A clock or a counter then gives every label away in the file
that is taught, and misleads on every later one.
"""

from collections.abc import Collection

from sedem_client.dates import date_columns
from sedem_stream.ingest.remembered import is_learned
from sedem_stream.ingest.source import ReadOptions, listing
from sedem_stream.ingest.tables import columns
from sedem_stream.ingest.tables.date_columns import holds_dates
from sedem_stream.ingest.tables.profile import ColumnProfile, TableProfile
from sedem_stream.notation.column_names import labelling_columns, names_order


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
