"""The layout of vectors."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from sedem_client.batch import Array
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.features.inputs.layout import LARGEST_VALUE, Layout, TensorSpec, require_range
from sedem_stream.features.stems.encoder import FieldEncoder
from sedem_stream.features.stems.fourier import fit_fourier
from sedem_stream.features.stems.wide import WideStem
from sedem_stream.settings import Settings


@dataclass(frozen=True)
class VectorLayout(Layout):
    """Vectors of one width, with no gaps. Narrow ones are encoded as a table's numbers are."""

    width: int
    names: tuple[str, ...] = ()
    """The columns of the frame that the model began with, if any. Later frames take this order."""
    accepted_kinds: ClassVar[tuple[str, ...]] = ("vectors", "frame", "flat images")
    bytes_per_value: ClassVar[int] = 8
    kind = "vector"

    @classmethod
    def of(cls, field: Array, settings: Settings, device: torch.device) -> Self:
        width = field.values[0].size
        if width > settings.max_vector_width:
            raise LimitExceeded(
                f"the vectors have width {width}; the limit is {settings.max_vector_width}"
            )
        return cls(width, field.columns)

    def __str__(self) -> str:
        return f"vectors of width {self.width}"

    @property
    def values_per_row(self) -> int:
        return self.width

    def specs(self, name: str) -> list[TensorSpec]:
        return [TensorSpec(name, "FP32", (self.width,))]

    def admit(self, field: Array, settings: Settings, *, may_grow: bool) -> Self:
        width = field.values[0].size
        if width != self.width:
            raise InvalidInput(f"the model takes {self}, not of width {width}")
        unknown = set(field.columns).difference(self.names)
        if self.names and unknown:
            raise InvalidInput(f"the frame has the unknown column {min(unknown)!r}")
        return self

    def read(self, field: Array, settings: Settings, first_row: int) -> Tensor:
        """Return float64 `[rows, width]`, since float32 would blur a timestamp or a large id."""
        rule = "values must be finite in float32"
        require_range(field.values, -LARGEST_VALUE, LARGEST_VALUE, rule, first_row)
        values = field.values.reshape(len(field), self.width)
        if self.names and field.columns not in ((), self.names):
            indices = {name: index for index, name in enumerate(field.columns)}
            values = values[:, [indices[name] for name in self.names]]
        return torch.from_numpy(values.astype(np.float64, order="C"))

    def fit_encoder(self, values: Tensor, settings: Settings) -> FieldEncoder:
        if self.width >= settings.wide_vector:
            return FieldEncoder.fit(WideStem.fit(values), values)
        columns = tuple(map(str, range(self.width)))
        return fit_fourier(values, columns, settings)
