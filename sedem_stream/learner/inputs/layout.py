"""What the learner needs to know about one kind of input."""

from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from sedem_stream.errors import InvalidInput
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.stems.encoder import FieldEncoder

# What float32 holds. Squares of larger values could overflow even float64 sums.
LARGEST_VALUE = float(np.finfo(np.float32).max)


class TensorSpec(NamedTuple):
    """A tensor that a caller may send, as the Open Inference Protocol describes one."""

    name: str
    datatype: str
    row_shape: tuple[int, ...] = ()


class Layout(Protocol):
    """The shape of one field of a model's input. Its text describes it to users."""

    kinds: ClassVar[tuple[str, ...]]
    """The kinds of field that it reads."""
    bytes_per_value: ClassVar[int]

    @classmethod
    def of(cls, field: Any, settings: Settings) -> "Layout":
        """The layout that a model's first batch gives it."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The names that callers give its values, if they have any."""

    @property
    def values_per_row(self) -> int: ...

    def specs(self, name: str) -> list[TensorSpec]: ...

    def admit(self, field: Any, settings: Settings, *, may_grow: bool) -> "Layout":
        """The layout that reads `field`; or refuse its shape."""

    def read(self, field: Any, settings: Settings, first_row: int) -> Tensor:
        """Decode an admitted field; or refuse a value, naming its row."""

    def fit_encoder(self, values: Tensor, settings: Settings) -> FieldEncoder:
        """The stem that suits the field, fitted on its first `values`."""


def require_range(array: NDArray[Any], low: float, high: float, rule: str, first_row: int) -> None:
    """Refuse the first value outside `low`..`high`, or NaN, naming its row."""
    if not low <= float(array.min()) <= float(array.max()) <= high:
        inside = (array >= np.float64(low)) & (array <= np.float64(high))
        place = np.unravel_index(inside.argmin(), array.shape)
        value = "NaN" if np.isnan(array[place]) else array[place]
        raise InvalidInput(f"row {first_row + place[0]} holds {value}; {rule}")
