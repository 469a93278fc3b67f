"""Numeric arrays, and vectors among them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.state import stored

# What float32 holds. Squares of larger values could overflow even float64 sums.
LARGEST_VALUE = float(np.finfo(np.float32).max)


def as_array(x: Any) -> NDArray[Any]:
    """`x` as a non-empty numeric array of vectors or images."""
    try:
        array = np.asarray(x)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InvalidInput(f"the batch is not one rectangular array: {error}") from None
    if array.size == 0:
        raise InvalidInput(f"the batch is empty: its shape is {list(array.shape)}")
    if array.dtype.kind not in "buif":
        raise InvalidInput(f"the batch has dtype {array.dtype}; it must hold real numbers")
    if not 2 <= array.ndim <= 4:
        raise InvalidInput(
            f"the batch has shape {list(array.shape)}; send [N, D] vectors, or [N, H, W], "
            "[N, H, W, C] or [N, C, H, W] images"
        )
    return array


def require_range(array: NDArray[Any], low: float, high: float, rule: str) -> None:
    """Refuse the first value outside `low`..`high`, or NaN, naming its row."""
    if not low <= float(array.min()) <= float(array.max()) <= high:
        inside = (array >= np.float64(low)) & (array <= np.float64(high))
        place = np.unravel_index(inside.argmin(), array.shape)
        value = "NaN" if np.isnan(array[place]) else array[place]
        raise InvalidInput(f"row {place[0]} holds {value}; {rule}")


def require_batch_size(values: int, settings: Settings) -> None:
    if values > settings.max_batch_values:
        raise LimitExceeded(
            f"the batch decodes to {values} values; the limit is {settings.max_batch_values}, "
            "so send fewer rows at a time"
        )


@stored
@dataclass(frozen=True)
class VectorLayout:
    width: int

    @classmethod
    def of(cls, array: NDArray[Any], settings: Settings) -> Self:
        width = array.shape[1]
        if width > settings.max_vector_width:
            raise LimitExceeded(
                f"the vectors have width {width}; the limit is {settings.max_vector_width}"
            )
        return cls(width)

    def __str__(self) -> str:
        return f"vectors of width {self.width}"

    def read(self, array: NDArray[Any]) -> Tensor:
        """float64 `[rows, width]`: float32 would blur a timestamp or a large id."""
        if array.shape[1] != self.width:
            raise InvalidInput(f"the model takes {self}, not of width {array.shape[1]}")
        require_range(array, -LARGEST_VALUE, LARGEST_VALUE, "values must be finite in float32")
        return torch.from_numpy(array.astype(np.float64, order="C"))
