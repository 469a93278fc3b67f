"""Columns that only say when, or in what order, the rows were labelled.

People label one topic after another. A clock or a counter then leaks every label in the file that
is taught, and misleads the model on every later one.
"""

from collections.abc import Collection

from sedem_client.dates import date_columns
from sedem_stream.ingest.options import ReadOptions
from sedem_stream.ingest.remembered import is_learned
from sedem_stream.ingest.tables import columns
from sedem_stream.ingest.tables.column_profile import ColumnProfile
from sedem_stream.ingest.tables.date_columns import holds_dates
from sedem_stream.ingest.tables.profile import TableProfile
from sedem_stream.ingest.tables.trend import Trend
from sedem_stream.ingest.wording import listing
from sedem_stream.notation.column_names import labelling_columns, names_order

# A spreadsheet's date that has lost its format is a count of days. These are the counts for
# 1 January 2010 and 1 January 2040.
FIRST_SERIAL_DAY = 40_179
LAST_SERIAL_DAY = 51_136
# This is a judgement. Labelling seldom takes over three years, and a quantity such as a salary
# seldom varies by so little.
LONGEST_LABELLING_DAYS = 1096


def order_columns(
    profile: TableProfile,
    inputs: list[str],
    is_sorted_by_label: bool | None,
    options: ReadOptions,
    sent: Collection[str],
) -> list[str]:
    """Return those of `inputs` to leave out.

    A column stays if the user names its kind, if the model has learned it, or if a pipe has `sent`
    it already. One that was left out of an earlier file is taken up once the labels are known not
    to follow it.
    """
    kept = {
        name
        for option in ("date", "number", "category", "text")
        for name in columns.named_by(option, profile, options)
    }
    kept.update(name for name in inputs if name in sent or date_columns(name)[0] in sent)

    suspects = set(labelling_columns(profile.columns))
    if is_sorted_by_label is not False:
        suspects.update(columns.among(options.order, inputs))
    if is_sorted_by_label:
        suspects.update(name for name in inputs if _follows_rows(name, profile.columns[name]))
    suspects -= kept

    left_out = [name for name in inputs if name in suspects and not is_learned(name, options)]
    if not left_out or len(left_out) == len(inputs):
        return []
    if options.purpose == "learn":
        options.note(
            f"{profile.name}: left out {listing(left_out)}, which seem to tell only when or how "
            "rows were labelled; to learn such a column, give --date, --number or --category"
        )
    return left_out


def _follows_rows(name: str, column: ColumnProfile) -> bool:
    """Say whether a column is a clock or a counter that moves one way from row to row."""
    if holds_dates(column):
        return column.dates.is_monotonic
    trend = column.trend
    if not trend.is_monotonic:
        return False
    # A file may well be sorted by a quantity that decides its labels, or by a few shops' ids.
    is_counter = 2 * trend.changes > column.filled and names_order(name)
    return is_counter or (column.is_numeric and not column.has_amounts and _are_serial_days(trend))


def _are_serial_days(trend: Trend) -> bool:
    """Say whether monotonic numbers are a spreadsheet's recent dates, over a short time."""
    if trend.latest is None:
        return False
    earliest, latest = sorted((trend.first, trend.latest))
    is_recent = earliest >= FIRST_SERIAL_DAY and latest <= LAST_SERIAL_DAY
    return is_recent and 0 < latest - earliest <= LONGEST_LABELLING_DAYS
