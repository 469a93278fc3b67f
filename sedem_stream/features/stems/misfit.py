"""Noticing that the inputs no longer fit what the stem was fitted on, as after a change of unit."""

import math
from dataclasses import dataclass, field
from itertools import compress

import torch
from torch import Tensor

from sedem_stream.device import Later, to_host_later
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.features.stems.scaling import CATEGORY, ColumnScaler, numbers_in

# These are judgements, set wide so that a new class is not taken for a misfit.
# A column misfits if its values lie this far from its centre, or span this little.
FAR_COLUMN_SCALES = 30.0
NARROW_COLUMN_SCALES = 0.02
# For a field with no columns, the limits are multiples of its features' first spread.
FAR_FEATURE_SPREADS = 6.0
NARROW_FEATURE_SPREADS = 0.1
# Features that vary by less than this share of their size are copies, which are no misfit.
ROUNDING_SHARE = 1e-5
# An input is reported after this many rows that do not fit, and cleared after as many that do.
ROWS_TO_REPORT = 128


@dataclass
class MisfitMonitor:
    """Reports the columns and fields that have been out of scale for some time."""

    strikes: dict[str, int] = field(default_factory=dict)
    """For each column or field, the recent rows that did not fit, less those that did."""
    reported: tuple[str, ...] = ()

    def count(self, misfits: list[str], rows: int) -> None:
        """Count one step of so many `rows`, in which these columns or fields did not fit."""
        changes = dict.fromkeys(self.strikes, -rows) | dict.fromkeys(misfits, rows)
        strikes = {}
        for name, change in changes.items():
            count = self.strikes.get(name, 0) + change
            if count > 0:
                strikes[name] = min(count, ROWS_TO_REPORT)
        self.strikes = strikes
        earlier = set(self.reported)
        self.reported = tuple(
            name for name, count in strikes.items() if count == ROWS_TO_REPORT or name in earlier
        )


def misfits_among(
    encoder: Encoder, inputs: dict[str, Tensor], features: Tensor
) -> Later[list[str]]:
    """Find the fields and the columns in which a step's samples are out of scale."""
    columns: list[str] = []
    verdicts = {}
    parts = features[:, : sum(encoder.widths)].split(encoder.widths, 1)
    for (name, field_encoder), part in zip(encoder.fields.items(), parts, strict=True):
        if field_encoder.scaler:
            columns += _columns_out_of_scale(field_encoder.scaler, inputs[name])
        elif len(field_encoder.shape) == 1:
            verdicts[name] = to_host_later(_is_out_of_scale(part))

    def misfits() -> list[str]:
        fields = [name for name, is_misfit in verdicts.items() if is_misfit()]
        return fields + columns

    return misfits


def _columns_out_of_scale(scaler: ColumnScaler, cells: Tensor) -> list[str]:
    """List the columns whose numbers are mostly far away, or hardly vary, or have become text."""
    scaled = (numbers_in(cells) - scaler.centres) / scaler.scales
    is_far = 2 * (scaled.abs() > FAR_COLUMN_SCALES).sum(0) > len(cells)
    ranges = scaled.nan_to_num(-math.inf).amax(0) - scaled.nan_to_num(math.inf).amin(0)
    is_mostly_filled = 2 * scaled.isnan().sum(0) < len(cells)
    is_narrow = (ranges > 0) & (ranges < NARROW_COLUMN_SCALES) & is_mostly_filled
    is_misfit = is_far | is_narrow
    if cells.ndim == 3:
        has_only_strings = ~cells[..., CATEGORY].isnan().any(0)
        has_held_numbers = ~scaler.centres.isnan()
        is_misfit |= has_only_strings & has_held_numbers
    return list(compress(scaler.columns, is_misfit.tolist()))


def _is_out_of_scale(features: Tensor) -> Tensor:
    """Say whether a field's features are far away or hardly vary. Rows of zeros lack the field."""
    norms = torch.linalg.vector_norm(features, dim=1)
    has_field = norms > 0
    mean = features.sum(0) / has_field.sum()
    deviations = torch.linalg.vector_norm(features - mean, dim=1)
    lengths = torch.stack([norms, deviations]).masked_fill_(~has_field, math.nan)
    distance, spread = lengths.nanmedian(1).values / math.sqrt(features.shape[1])
    is_narrow = (ROUNDING_SHARE * distance < spread) & (spread < NARROW_FEATURE_SPREADS)
    return (distance > FAR_FEATURE_SPREADS) | is_narrow
