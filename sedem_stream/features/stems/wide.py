"""The stem for wide vectors, such as embeddings, which are good features as they are."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from sedem_stream.features.stems.scaling import ColumnScaler

# A row is shrunk to this root mean square, so that one wild row cannot skew the selector's sums.
# The value is a judgement, far above an ordinary row's 1.
MAX_ROW_RMS = 8.0
# The squares of larger values could overflow float64.
MAX_SCALED_VALUE = 1e100


@dataclass(frozen=True)
class WideStem:
    """Centres the vectors, and shrinks oversized columns and rows."""

    centres: Tensor
    scales: Tensor

    @classmethod
    def fit(cls, vectors: Tensor) -> Self:
        scaler = ColumnScaler.fit(vectors)
        # No column is magnified beyond the median one.
        median_scale = scaler.scales.nanmedian().nan_to_num(1.0)
        scales = scaler.scales.fmax(median_scale)
        return cls(scaler.centres.to(vectors.device), scales.to(vectors.device))

    def __call__(self, vectors: Tensor) -> Tensor:
        scaled = (vectors.double() - self.centres) / self.scales
        scaled = scaled.clamp(-MAX_SCALED_VALUE, MAX_SCALED_VALUE)
        rms = scaled.square().mean(1, keepdim=True).sqrt()
        excess = (rms / MAX_ROW_RMS).clamp(min=1)
        return (scaled / excess).float()
