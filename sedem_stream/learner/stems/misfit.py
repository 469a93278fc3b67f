"""Noticing that the inputs no longer fit what the stem was fitted on, as after a change of unit."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from sedem_stream.learner.device import to_host
from sedem_stream.learner.stems.encoder import Encoder
from sedem_stream.learner.stems.scaling import CATEGORY, ColumnScaler, numbers_in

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

    def watch(self, encoder: Encoder, inputs: dict[str, Tensor], features: Tensor) -> None:
        """Judge one step's samples."""
        misfits = list[str]()
        parts = features[:, : sum(encoder.widths)].split(encoder.widths, 1)
        for (name, each), part in zip(encoder.fields.items(), parts, strict=True):
            if each.scaler:
                misfits += _columns_out_of_scale(each.scaler, inputs[name])
            elif len(each.shape) == 1 and _is_out_of_scale(part):
                misfits.append(name)
        changes = dict.fromkeys(self.strikes, -1) | dict.fromkeys(misfits, 1)
        counts = {n: self.strikes.get(n, 0) + sign * len(features) for n, sign in changes.items()}
        self.strikes = {name: min(count, ROWS) for name, count in counts.items() if count > 0}
        earlier = set(self.reported)
        self.reported = tuple(
            n for n, count in self.strikes.items() if count == ROWS or n in earlier
        )


def _columns_out_of_scale(scaler: ColumnScaler, cells: Tensor) -> list[str]:
    """Those whose values are mostly far away, or have all but stopped varying, or are now text."""
    scaled = (numbers_in(cells) - scaler.centres) / scaler.scales
    is_far = 2 * (scaled.abs() > FAR).sum(0) > len(cells)
    ranges = scaled.nan_to_num(-math.inf).amax(0) - scaled.nan_to_num(math.inf).amin(0)
    is_narrow = (ranges > 0) & (ranges < NARROW) & (2 * scaled.isnan().sum(0) < len(cells))
    is_text = ~cells[..., CATEGORY].isnan().any(0) if cells.ndim == 3 else torch.zeros_like(is_far)
    misfits = to_host(is_far | is_narrow | (is_text & ~scaler.centres.isnan()))
    return [scaler.columns[place] for place in misfits.nonzero()[0].tolist()]


def _is_out_of_scale(features: Tensor) -> bool:
    if not len(features := features[features.any(1)]):
        return False  # Every row lacks the field.
    lengths = torch.stack([features.norm(dim=1), (features - features.mean(0)).norm(dim=1)])
    distance, spread = (lengths.median(1).values / math.sqrt(features.shape[1])).tolist()
    return distance > FEATURES_FAR or 1e-5 * distance < spread < FEATURES_NARROW
