"""Samples from the short codes that version 2's memory kept of them.

A code had a part for each field, and with several fields it began with a flag for each. A table's
part was its scaled numbers and then its categories' buckets. Any other field's was its features,
or a random projection of wide ones.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Floats, Ids, Mask, to_host
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.features.stems.hashing import normal_draws
from sedem_stream.features.stems.scaling import CATEGORY, LINEAR_RANGE, NUMBER
from sedem_stream.learner.groups import NONE

WIDEST_KEPT = 1024
PROJECTED = 256


class Recovered(NamedTuple):
    features: Tensor
    cells: Floats
    is_approximate: Mask


@dataclass(frozen=True)
class Codes:
    encoder: Encoder
    room: int
    """If not zero, so many of a table's cells followed its features, and were its code."""

    def from_features(self, stored: Tensor) -> Recovered:
        """Split features, as the buffer and the probes had them, from the cells that followed."""
        width = sum(self.encoder.widths)
        cells = self._cells(stored[:, width:])
        return Recovered(stored[:, :width].contiguous(), cells, np.zeros(len(stored), bool))

    def from_codes(self, codes: Tensor) -> Recovered:
        """Come as near to the samples as their codes allow."""
        flags, *parts = codes.split(self._widths, 1)
        cells = self._cells(parts[-1] if self.room else codes[:, :0])
        # A category's features depend on its whole fingerprint, of which a bucket is a remainder.
        is_approximate = np.array(~np.isnan(cells[..., CATEGORY]).all(1))
        features = []
        for (name, field), part in zip(self.encoder.fields.items(), parts, strict=True):
            width = len(field.centre)
            if self.room and name == self.encoder.table:
                own = field(torch.from_numpy(cells))
                features.append(own * flags[:, -1:] if flags.shape[1] else own)
            elif width > WIDEST_KEPT:
                features.append(part @ torch.linalg.pinv(_projection(width, part.device)))
                is_approximate[:] = True
            else:
                features.append(part)
        return Recovered(torch.cat(features, 1), cells, is_approximate)

    def places_among(self, stored: Tensor, codes: Tensor) -> Ids:
        """Find the code that was made from each row of features, or NONE."""
        if not len(codes) or not len(stored):
            return np.full(len(stored), NONE)
        own, others = self._encode(stored).double(), codes[:, self._widths[0] :].double()
        distances, places = torch.cdist(own, others).min(1)
        is_same = distances <= 1e-3 * (1 + own[:, : own.shape[1] - self.room].norm(dim=1))
        return np.where(to_host(is_same), to_host(places), NONE)

    @property
    def _widths(self) -> list[int]:
        """Those of the flags, and of each field's part."""
        widths = [width if width <= WIDEST_KEPT else PROJECTED for width in self.encoder.widths]
        if self.room:
            widths[-1] = 2 * self.room
        return [len(widths) if len(widths) > 1 else 0, *widths]

    def _encode(self, stored: Tensor) -> Tensor:
        *fields, cells = stored.split([*self.encoder.widths, 2 * self.room], 1)
        parts = [
            part @ _projection(part.shape[1], part.device) if part.shape[1] > WIDEST_KEPT else part
            for part in (fields[:-1] if self.room else fields)
        ]
        return torch.cat([*parts, cells], 1)

    def _cells(self, joined: Tensor) -> Floats:
        """Undo the scaling of the numbers. A gap among them was kept as the column's median."""
        if self.encoder.table is None:
            return np.zeros((len(joined), 0, 2))
        scaler = self.encoder.scalers[self.encoder.table]
        cells = np.full((len(joined), len(scaler.columns), 2), np.nan)
        count = min(self.room, len(scaler.columns))
        values = to_host(joined).astype(float)
        scaled, buckets = values[:, :count], values[:, self.room : self.room + count]
        scales = scaler.scales.numpy()[:count]
        scales = np.where(np.isinf(scales), np.nan, np.nan_to_num(scales))
        offsets = LINEAR_RANGE * np.sinh(scaled / LINEAR_RANGE) * scales
        numbers = scaler.centres.numpy()[:count] + offsets
        cells[:, :count, NUMBER] = np.where(buckets > 0, np.nan, numbers)
        cells[:, :count, CATEGORY] = np.where(buckets > 0, buckets - 1, np.nan)
        return cells


def _projection(width: int, device: torch.device) -> Tensor:
    return normal_draws(range(width), 0, PROJECTED).div(PROJECTED**0.5).to(device)
