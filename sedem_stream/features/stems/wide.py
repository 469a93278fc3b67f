"""The stem for wide vectors, such as embeddings, which need no features made for them."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from sedem_stream.features.stems.scaling import ColumnScaler

# A vector is shortened to this root mean square, so that one wild row cannot skew the sums.
LONGEST_ROW = 8.0


@dataclass(frozen=True)
class WideStem:
    """The vectors as they are: centred, with oversized columns shrunk."""

    centres: Tensor
    scales: Tensor

    @classmethod
    def fit(cls, vectors: Tensor) -> Self:
        scaler = ColumnScaler.fit(vectors)
        usual = scaler.scales.nanmedian().nan_to_num(1.0)
        return cls(scaler.centres.to(vectors.device), scaler.scales.fmax(usual).to(vectors.device))

    def __call__(self, vectors: Tensor) -> Tensor:
        scaled = ((vectors.double() - self.centres) / self.scales).clamp(-1e100, 1e100)
        length = scaled.square().mean(1, keepdim=True).sqrt()
        return (scaled / (length / LONGEST_ROW).clamp(min=1)).float()
