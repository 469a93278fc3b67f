"""Counters and clocks among a table's numbers.

In rows that come label by label, one would pass for the best signal. No later row has a value like
those that were learned, so a stream loses nothing without it.
"""

import torch
from torch import Tensor

from sedem_stream.features.inputs.told import ToldColumns
from sedem_stream.features.stems.scaling import numbers_in
from sedem_stream.notation.column_names import names_ids

# Fewer rows may well be in order by chance, or because someone has listed them so.
FEWEST_ROWS = 32
# A row number skips the rows that were filtered out. A sorted quantity takes longer steps.
LONGEST_MEAN_STEP = 4
# Unix time from 2001 to 2065, in seconds and in milliseconds.
UNIX_TIMES = ((1e9, 3e9), (1e12, 3e12))


def running_numbers(
    cells: Tensor, columns: tuple[str, ...], told: ToldColumns, *, has_other_fields: bool
) -> Tensor:
    """Mark the columns that are not to be read. There are none if the model has nothing else."""
    if len(cells) < FEWEST_ROWS:
        return torch.zeros(len(columns), dtype=torch.bool)
    numbers = numbers_in(cells)
    steps = numbers.diff(dim=0)
    # An export may have its newest rows first.
    steps = steps * steps.sum(0).sign()

    counts_up = ((steps >= 1) & (steps % 1 == 0)).all(0)
    is_id = torch.tensor([names_ids(column) for column in columns])
    is_counter = counts_up & (is_id | (steps.mean(0) <= LONGEST_MEAN_STEP))

    is_time = torch.zeros_like(is_counter)
    for earliest, latest in UNIX_TIMES:
        is_time |= ((earliest <= numbers) & (numbers <= latest)).all(0)
    is_clock = is_time & (steps >= 0).all(0) & (2 * (steps > 0).sum(0) > len(steps))

    is_wanted = torch.tensor([told.includes(column, "number") for column in columns])
    is_running = (is_counter | is_clock) & ~is_wanted
    varies = (cells.nan_to_num().diff(dim=0) != 0).any(2).any(0)
    return is_running & (has_other_fields or bool((varies & ~is_running).any()))
