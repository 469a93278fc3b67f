"""Leaving out dates that only reflect the order in which rows were labelled.

People label one topic after another. A date then gives away every label in what was taught, and
misleads on every later row. A time series has rising dates too, whose weekday and hour matter, so
only the labels can tell the two apart. A model's first rows often have just one label, so the
decision may come late, and then takes a rebuild.
"""

import numpy as np

from sedem_client.batch import INPUT
from sedem_client.dates import date_columns
from sedem_stream.device import Floats
from sedem_stream.features.inputs.declared import UNREAD, declaring, unread_in, without_declared
from sedem_stream.features.inputs.tables import TableLayout
from sedem_stream.features.stems.scaling import CATEGORY, NUMBER
from sedem_stream.learner import Learner
from sedem_stream.runtime.adaptation.label_order import LabelOrder
from sedem_stream.runtime.editing.commit import PendingCommit

# This many rows must lack the commonest label, since a few may well be the latest by chance.
MIN_OTHER_ROWS = 16
# A date is read again only well below the sortedness that left it out, since each change rebuilds.
UNSORTED_THRESHOLD = 0.35


def plan_rebuild_for_dates(learner: Learner, pending: PendingCommit) -> None:
    """Have a write's commit ask for a rebuild, if the model should now read other dates.

    It goes through the whole memory, so call it only as often as a fit falls due.
    """
    unread = _dates_to_leave_out(learner)
    before = unread_in(learner.settings)
    if unread is not None and set(unread) != set(before) and pending.may_change_settings:
        settings = without_declared(learner.settings, before)
        pending.change_settings(declaring(settings, dict.fromkeys(unread, UNREAD)))


def _dates_to_leave_out(learner: Learner) -> list[str] | None:
    """Return the columns that such dates are split into, or None if it is too early to tell."""
    schema = learner.schema
    kept = learner.kept
    # The user of that prior has said that the stream is a time series.
    if not (schema and schema.dates and kept) or learner.settings.prior == "recent":
        return None
    layout = schema.fields.get(INPUT)
    if not isinstance(layout, TableLayout):
        return None
    if len(kept) - np.bincount(kept.labels).max() < MIN_OTHER_ROWS:
        return None
    order = LabelOrder.of(kept.labels.tolist())
    already_unread = unread_in(learner.settings)
    unread = []
    for name in schema.dates:
        parts = date_columns(name)
        if not set(parts) <= set(layout.columns):
            continue
        if parts[0] in already_unread:
            follows_labels = order.sortedness > UNSORTED_THRESHOLD
        else:
            cells = kept.cells[:, [layout.columns.index(part) for part in parts]]
            follows_labels = bool(order.is_sorted) and _are_monotonic(cells)
        if follows_labels and not schema.user_columns.includes(name, "date"):
            unread += parts
    # A model needs at least one column to read.
    return unread if len(unread) < len(schema.columns) else []


def _are_monotonic(cells: Floats) -> bool:
    """Say whether dates only ever rise, or only ever fall, from the cells of their parts."""
    _, days, _, years, hours = cells[..., NUMBER].T
    months = cells[:, 2, CATEGORY]
    is_present = ~np.isnan(days + months + years + hours)
    # A month is kept as a hash, so it shows only whether one comes back after another.
    year_months = np.stack([years, months], 1)[is_present]
    is_new_month = np.diff(year_months, axis=0).any(1)
    if is_new_month.sum() >= len(np.unique(year_months, axis=0)):
        return False
    within_months = np.diff((days + hours / 24)[is_present])[~is_new_month]
    steps = np.append(within_months, np.diff(years[is_present]))
    varies = steps.any() or is_new_month.any()
    return bool(varies and ((steps >= 0).all() or (steps <= 0).all()))
