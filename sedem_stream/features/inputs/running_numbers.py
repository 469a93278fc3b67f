"""Finding the row counters and the clocks among a table's numbers, so that they can be muted.

If rows come sorted by label, such a column looks like the best predictor. Yet no later row has a
value like those that were learned, so a stream loses nothing without it.
"""

import torch
from torch import Tensor

from sedem_stream.features.inputs.user_columns import UserColumns
from sedem_stream.features.stems.scaling import numbers_in
from sedem_stream.notation.column_names import names_ids

# These two are judgements. Fewer rows may be in order by chance, or because someone listed them so.
MIN_ROWS = 32
# A row number skips the rows that were filtered out, but a sorted quantity takes longer steps.
MAX_MEAN_STEP = 4
# These are Unix times from 2001 to 2065, in seconds and in milliseconds.
UNIX_TIME_RANGES = ((1e9, 3e9), (1e12, 3e12))


def running_numbers(
    cells: Tensor, columns: tuple[str, ...], told: UserColumns, *, has_other_fields: bool
) -> Tensor:
    """Mark the columns to mute. None is marked if the model would have nothing else to read."""
    nothing = torch.zeros(len(columns), dtype=torch.bool)
    if len(cells) < MIN_ROWS:
        return nothing
    numbers = numbers_in(cells)
    steps = numbers.diff(dim=0)
    # An export may have its newest rows first.
    steps = steps * steps.sum(0).sign()

    is_asked_for = torch.tensor([told.includes(column, "number") for column in columns])
    is_running = (_are_counters(steps, columns) | _are_clocks(numbers, steps)) & ~is_asked_for
    varies = (cells.nan_to_num().diff(dim=0) != 0).any(2).any(0)
    if has_other_fields or (varies & ~is_running).any():
        return is_running
    return nothing


def _are_counters(steps: Tensor, columns: tuple[str, ...]) -> Tensor:
    rises_by_integers = ((steps >= 1) & (steps % 1 == 0)).all(0)
    is_named_as_id = torch.tensor([names_ids(column) for column in columns])
    has_short_steps = steps.mean(0) <= MAX_MEAN_STEP
    return rises_by_integers & (is_named_as_id | has_short_steps)


def _are_clocks(numbers: Tensor, steps: Tensor) -> Tensor:
    is_unix_time = torch.zeros(numbers.shape[1], dtype=torch.bool)
    for earliest, latest in UNIX_TIME_RANGES:
        is_unix_time |= ((earliest <= numbers) & (numbers <= latest)).all(0)
    never_falls = (steps >= 0).all(0)
    mostly_rises = 2 * (steps > 0).sum(0) > len(steps)
    return is_unix_time & never_falls & mostly_rises
