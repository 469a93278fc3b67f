"""Stems: fixed maps from checked inputs to the features that every expert reads."""

from typing import Protocol, TypeVar

from torch import Tensor

Values = TypeVar("Values", contravariant=True)


class Stem(Protocol[Values]):
    def __call__(self, values: Values, /) -> Tensor:
        """float32 features, a row for each sample. A row's features depend on that row alone."""
