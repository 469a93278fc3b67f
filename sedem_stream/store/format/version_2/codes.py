"""Decoding samples from the short codes that the memory of format 2 kept.

A code had a part for each field. With several fields, it began with a presence flag for each. A
table's part was its scaled numbers and then its categories' hash buckets. Any other field's part
was its features, or a random projection of them if they were wide.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Floats, Ints, Mask, to_host
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.features.stems.hashing import normal_draws
from sedem_stream.features.stems.scaling import CATEGORY, LINEAR_RANGE, NUMBER
from sedem_stream.learner.groups import NONE

# These are the values that format 2 used.
MAX_UNPROJECTED_WIDTH = 1024
PROJECTED_WIDTH = 256


class DecodedSamples(NamedTuple):
    features: Tensor
    cells: Floats
    is_approximate: Mask


@dataclass(frozen=True)
class CodeDecoder:
    encoder: Encoder
    coded_columns: int
    """How many of a table's cells followed its features and served as its code. It may be 0."""

    def from_features(self, stored: Tensor) -> DecodedSamples:
        """Split rows, as the buffer and the probes stored them, into features and cells."""
        width = sum(self.encoder.widths)
        cells = self._cells(stored[:, width:])
        return DecodedSamples(stored[:, :width].contiguous(), cells, np.zeros(len(stored), bool))

    def from_codes(self, codes: Tensor) -> DecodedSamples:
        """Reconstruct samples as closely as their codes allow."""
        flags, *parts = codes.split(self._widths, 1)
        cells = self._cells(parts[-1] if self.coded_columns else codes[:, :0])
        # A category's features depend on its whole fingerprint, of which a bucket is a remainder.
        is_approximate = np.array(~np.isnan(cells[..., CATEGORY]).all(1))
        features = []
        for (name, field), part in zip(self.encoder.fields.items(), parts, strict=True):
            width = len(field.centre)
            if self.coded_columns and name == self.encoder.table:
                own = field(torch.from_numpy(cells))
                features.append(own * flags[:, -1:] if flags.shape[1] else own)
            elif width > MAX_UNPROJECTED_WIDTH:
                features.append(part @ torch.linalg.pinv(_projection(width, part.device)))
                is_approximate[:] = True
            else:
                features.append(part)
        return DecodedSamples(torch.cat(features, 1), cells, is_approximate)

    def rows_among(self, stored: Tensor, codes: Tensor) -> Ints:
        """Return the row in `codes` that was made from each row of features, or NONE."""
        if not len(codes) or not len(stored):
            return np.full(len(stored), NONE)
        own = self._encode(stored).double()
        without_flags = codes[:, self._widths[0] :].double()
        distances, rows = torch.cdist(own, without_flags).min(1)
        norms = own[:, : own.shape[1] - self.coded_columns].norm(dim=1)
        is_same = distances <= 1e-3 * (1 + norms)
        return np.where(to_host(is_same), to_host(rows), NONE)

    @property
    def _widths(self) -> list[int]:
        """The width of the flags, and then that of each field's part."""
        widths = [
            width if width <= MAX_UNPROJECTED_WIDTH else PROJECTED_WIDTH
            for width in self.encoder.widths
        ]
        if self.coded_columns:
            widths[-1] = 2 * self.coded_columns
        return [len(widths) if len(widths) > 1 else 0, *widths]

    def _encode(self, stored: Tensor) -> Tensor:
        *fields, cells = stored.split([*self.encoder.widths, 2 * self.coded_columns], 1)
        if self.coded_columns:
            fields = fields[:-1]  # The table's cells stand in for its features.
        parts = []
        for part in fields:
            width = part.shape[1]
            is_wide = width > MAX_UNPROJECTED_WIDTH
            parts.append(part @ _projection(width, part.device) if is_wide else part)
        return torch.cat([*parts, cells], 1)

    def _cells(self, joined: Tensor) -> Floats:
        """Undo the scaling of the numbers. A gap among them was kept as the column's median."""
        if self.encoder.table is None:
            return np.zeros((len(joined), 0, 2))
        scaler = self.encoder.scalers[self.encoder.table]
        cells = np.full((len(joined), len(scaler.columns), 2), np.nan)
        count = min(self.coded_columns, len(scaler.columns))
        values = to_host(joined).astype(float)
        scaled = values[:, :count]
        buckets = values[:, self.coded_columns : self.coded_columns + count]
        scales = scaler.scales.numpy()[:count]
        scales = np.where(np.isinf(scales), np.nan, np.nan_to_num(scales))
        offsets = LINEAR_RANGE * np.sinh(scaled / LINEAR_RANGE) * scales
        numbers = scaler.centres.numpy()[:count] + offsets
        cells[:, :count, NUMBER] = np.where(buckets > 0, np.nan, numbers)
        cells[:, :count, CATEGORY] = np.where(buckets > 0, buckets - 1, np.nan)
        return cells


def _projection(width: int, device: torch.device) -> Tensor:
    return normal_draws(range(width), 0, PROJECTED_WIDTH).div(PROJECTED_WIDTH**0.5).to(device)
