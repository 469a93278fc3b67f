"""The interface that each kind of input implements."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems.encoder import FieldEncoder, Unchanged
from sedem_stream.features.stems.wording import Wording
from sedem_stream.settings import Settings

# The largest float32. Squares of larger values could overflow even float64 sums.
LARGEST_VALUE = float(np.finfo(np.float32).max)


class TensorSpec(NamedTuple):
    """A tensor that a caller may send, as the Open Inference Protocol describes one."""

    name: str
    datatype: str
    row_shape: tuple[int, ...] = ()


class Layout(ABC):
    """How one field of a model's input is checked, decoded and given a stem.

    A layout is a frozen dataclass, which is stored with the model. Its `str` describes the input
    in error messages. It is used in this order:

    1. Its class method `of` makes it from the model's first batch. See `choice.LAYOUTS`.
    2. `admit` checks the shape of each batch, before any of it is decoded.
    3. `read` checks the values, and decodes them into one tensor.
    4. `fit_encoder` fits a stem on the first such tensors, and the stem encodes all later ones.
    """

    accepted_kinds: ClassVar[tuple[str, ...]]
    """The values of `Field.kind` that the layout can read."""
    bytes_per_value: ClassVar[int]
    """The size of each element of the tensor that `read` returns."""

    @property
    @abstractmethod
    def kind(self) -> str:
        """The word by which Status describes this input, such as `text` or `vector`."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the table columns that the layout reads, if any."""
        return ()

    @property
    def stem_key(self) -> str:
        """A key that identifies the pretrained stem that `read` runs. It is empty if none does."""
        return ""

    @property
    @abstractmethod
    def values_per_row(self) -> int:
        """The number of values that one sample decodes to."""

    @abstractmethod
    def specs(self, name: str) -> list[TensorSpec]:
        """List the tensors in which an Open Inference client sends the field called `name`."""

    def admit(self, field: Any, settings: Settings, *, may_grow: bool) -> "Layout":
        """Return the layout that reads `field`, or refuse the field's shape.

        The result is this layout, unless `may_grow` is set and the field brings new columns.
        """
        return self

    @abstractmethod
    def read(self, field: Any, settings: Settings, first_row: int) -> Tensor:
        """Decode an admitted field, or refuse a value. A refusal counts rows from `first_row`.

        A stem that has nothing to fit runs here, so that it reads each sample only once.
        """

    def embed(self, field: Any, settings: Settings, first_row: int) -> Tensor:
        """Do as `read` does, but give each row the same bits whatever else is in the batch."""
        return self.read(field, settings, first_row)

    def wording(self, field: Any, field_index: int) -> Wording | None:
        """Extract the n-grams and languages of texts that `read` has accepted.

        Return None for any other input. `field_index` is the field's position in the schema.
        """
        return None

    def fit_encoder(self, values: Tensor, settings: Settings) -> FieldEncoder:
        """Fit a stem, without labels, on what `read` returned for the model's first samples."""
        return FieldEncoder.fit(Unchanged(), values)


def require_range(array: NDArray[Any], low: float, high: float, rule: str, first_row: int) -> None:
    """Refuse the first value that is NaN or lies outside `low`..`high`, and name its row."""
    if low <= float(array.min()) and float(array.max()) <= high:
        return
    is_inside = (array >= np.float64(low)) & (array <= np.float64(high))
    index = np.unravel_index(is_inside.argmin(), array.shape)
    value = "NaN" if np.isnan(array[index]) else array[index]
    raise InvalidInput(f"row {first_row + index[0]} holds {value}; {rule}")
