"""What the learner needs to know about one kind of input."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems.encoder import FieldEncoder, Unchanged
from sedem_stream.features.stems.wording import Wording
from sedem_stream.settings import Settings

# What float32 holds. Squares of larger values could overflow even float64 sums.
LARGEST_VALUE = float(np.finfo(np.float32).max)


class TensorSpec(NamedTuple):
    """A tensor that a caller may send, as the Open Inference Protocol describes one."""

    name: str
    datatype: str
    row_shape: tuple[int, ...] = ()


class Layout(ABC):
    """The shape of one field of a model's input. Its text describes it to users."""

    kinds: ClassVar[tuple[str, ...]]
    """The kinds of field that it reads."""
    bytes_per_value: ClassVar[int]

    @property
    @abstractmethod
    def kind(self) -> str:
        """What Status calls one sample's value."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The names that callers give its values, if they have any."""
        return ()

    @property
    def stem_key(self) -> str:
        """If reading runs a pretrained stem, what tells its output from any other's."""
        return ""

    @property
    @abstractmethod
    def values_per_row(self) -> int: ...

    @abstractmethod
    def specs(self, name: str) -> list[TensorSpec]: ...

    def admit(self, field: Any, settings: Settings, *, may_grow: bool) -> "Layout":
        """The layout that reads `field`; or refuse its shape."""
        return self

    @abstractmethod
    def read(self, field: Any, settings: Settings, first_row: int) -> Tensor:
        """Decode an admitted field; or refuse a value, naming its row.

        A stem with nothing to fit runs here, so that it reads each sample once.
        """

    def embed(self, field: Any, settings: Settings, first_row: int) -> Tensor:
        """As `read`, but each row is the same to the bit whatever comes with it."""
        return self.read(field, settings, first_row)

    def wording(self, field: Any, place: int) -> Wording | None:
        """Read the wording of texts that `read` has passed. `place` is the field's in a sample."""
        return None

    def fit_encoder(self, values: Tensor, settings: Settings) -> FieldEncoder:
        """The stem that suits what it has read, fitted on the first `values`."""
        return FieldEncoder.fit(Unchanged(), values)


def require_range(array: NDArray[Any], low: float, high: float, rule: str, first_row: int) -> None:
    """Refuse the first value outside `low`..`high`, or NaN, naming its row."""
    if not low <= float(array.min()) <= float(array.max()) <= high:
        inside = (array >= np.float64(low)) & (array <= np.float64(high))
        place = np.unravel_index(inside.argmin(), array.shape)
        value = "NaN" if np.isnan(array[place]) else array[place]
        raise InvalidInput(f"row {first_row + place[0]} holds {value}; {rule}")
