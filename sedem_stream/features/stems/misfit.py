"""Noticing that the inputs no longer fit what the stem was fitted on, as after a change of unit."""

import math
from dataclasses import dataclass, field
from itertools import compress

import torch
from torch import Tensor

from sedem_stream.device import Later, to_host_later
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.features.stems.scaling import CATEGORY, ColumnScaler, numbers_in

# In units of a column's scale: a value this far from its centre, and a range this narrow.
FAR, NARROW = 30.0, 0.02
# For a field with no columns, the same in units of its features' first spread.
FEATURES_FAR, FEATURES_NARROW = 6.0, 0.1
# An input is reported after this many rows that do not fit, and cleared after as many that do.
ROWS = 128


@dataclass
class MisfitMonitor:
    strikes: dict[str, int] = field(default_factory=dict)
    """By column or field: the recent rows that did not fit, less those that did."""
    reported: tuple[str, ...] = ()

    def count(self, misfits: list[str], rows: int) -> None:
        """One step's `rows`, in which these columns or fields did not fit."""
        changes = dict.fromkeys(self.strikes, -1) | dict.fromkeys(misfits, 1)
        counts = {n: self.strikes.get(n, 0) + sign * rows for n, sign in changes.items()}
        self.strikes = {name: min(count, ROWS) for name, count in counts.items() if count > 0}
        earlier = set(self.reported)
        self.reported = tuple(
            n for n, count in self.strikes.items() if count == ROWS or n in earlier
        )


def misfits_among(
    encoder: Encoder, inputs: dict[str, Tensor], features: Tensor
) -> Later[list[str]]:
    """The columns and the fields in which a step's samples are out of scale."""
    columns, fields = list[str](), {}
    parts = features[:, : sum(encoder.widths)].split(encoder.widths, 1)
    for (name, each), part in zip(encoder.fields.items(), parts, strict=True):
        if each.scaler:
            columns += _columns_out_of_scale(each.scaler, inputs[name])
        elif len(each.shape) == 1:
            fields[name] = to_host_later(_is_out_of_scale(part))
    return lambda: [name for name, is_misfit in fields.items() if is_misfit()] + columns


def _columns_out_of_scale(scaler: ColumnScaler, cells: Tensor) -> list[str]:
    """Those whose values are mostly far away, or have all but stopped varying, or are now text."""
    scaled = (numbers_in(cells) - scaler.centres) / scaler.scales
    is_far = 2 * (scaled.abs() > FAR).sum(0) > len(cells)
    ranges = scaled.nan_to_num(-math.inf).amax(0) - scaled.nan_to_num(math.inf).amin(0)
    is_narrow = (ranges > 0) & (ranges < NARROW) & (2 * scaled.isnan().sum(0) < len(cells))
    is_text = ~cells[..., CATEGORY].isnan().any(0) if cells.ndim == 3 else torch.zeros_like(is_far)
    is_misfit = is_far | is_narrow | (is_text & ~scaler.centres.isnan())
    return list(compress(scaler.columns, is_misfit.tolist()))


def _is_out_of_scale(features: Tensor) -> Tensor:
    """Rows of zeros lack the field, and have no say."""
    norms = torch.linalg.vector_norm(features, dim=1)
    has_field = norms > 0
    departures = torch.linalg.vector_norm(features - features.sum(0) / has_field.sum(), dim=1)
    lengths = torch.stack([norms, departures]).masked_fill_(~has_field, math.nan)
    distance, spread = lengths.nanmedian(1).values / math.sqrt(features.shape[1])
    return (distance > FEATURES_FAR) | ((1e-5 * distance < spread) & (spread < FEATURES_NARROW))
