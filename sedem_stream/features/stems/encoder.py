"""From checked inputs to features: each field through its stem, with the output standardised."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, pairwise
from operator import or_
from typing import Any, Self

import torch
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import Mask, to_device
from sedem_stream.features.stems import Stem
from sedem_stream.features.stems.images import Resized
from sedem_stream.features.stems.scaling import ColumnScaler

# Up to this many samples are encoded as one batch, ahead of the steps that they fall into.
WHOLE_BATCH = 2048
# Features that vary less than this are as good as constant, and are not magnified.
LEAST_SPREAD = 1e-4


@dataclass(frozen=True)
class Unchanged:
    """The stem of a field that is features already."""

    def __call__(self, features: Tensor) -> Tensor:
        return features


@dataclass(frozen=True)
class FieldEncoder:
    scaler: ColumnScaler | None
    """Comes before a stem that reads columns."""
    stem: Stem[Any]
    centre: Tensor
    spread: float
    """One for all features, so that their relative sizes stay as the stem made them."""
    shape: tuple[int, ...]
    """Of one sample's features: `[width]`, or the image's when they are its pixels."""
    may_be_missing: bool = False
    """Whether a row of NaN is a sample without the field. Its features are then all zero."""

    @classmethod
    def fit(cls, stem: Stem[Any], values: Tensor, scaler: ColumnScaler | None = None) -> Self:
        features = stem(scaler(values.cpu(), values.device) if scaler else values)
        shape = tuple(features.shape[1:])
        if len(shape) > 1:
            # Pixels keep the scale on which the paper's networks read them.
            return cls(scaler, stem, torch.zeros_like(features[0].flatten()), 1.0, shape)
        spread = float(features.var(0, correction=0).mean().sqrt())
        return cls(scaler, stem, features.mean(0), spread if spread > LEAST_SPREAD else 1.0, shape)

    def __call__(self, values: Tensor) -> Tensor:
        device = self.centre.device
        if self.may_be_missing:
            # A table's scaler reads NaN as a gap, and no other stem can.
            readable = values if self.scaler else values.nan_to_num()
            features = replace(self, may_be_missing=False)(readable)
            return features.masked_fill_(to_device(missing_rows(values)[:, None], device), 0)
        inputs = self.scaler(values, device) if self.scaler else to_device(values, device)
        features = self.stem(inputs)
        if len(self.shape) > 1:
            features = features.flatten(1)
        return (features - self.centre).div_(self.spread)


@dataclass(frozen=True)
class Encoder:
    """A sample's features are those of its fields, side by side."""

    fields: dict[str, FieldEncoder]

    def __call__(self, inputs: dict[str, Tensor]) -> Tensor:
        """float32 `[rows, width]` on the model's device, from inputs on the host."""
        parts = [encoder(inputs[name]) for name, encoder in self.fields.items()]
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]

    @cached_property
    def table(self) -> str | None:
        """Name the field that is a table or a narrow vector, if the last one is."""
        last = list(self.fields)[-1]
        return last if last in self.scalers else None

    @cached_property
    def embedded_spans(self) -> list[slice]:
        """Say where the features of each other field lie."""
        bounds = pairwise(accumulate(self.widths, initial=0))
        spans = [slice(start, stop) for start, stop in bounds]
        return spans[:-1] if self.table else spans

    @property
    def reads_pixels(self) -> bool:
        """Whether its only field is an image, with no pretrained stem."""
        first, *others = self.fields.values()
        return not others and isinstance(first.stem, Resized)

    @cached_property
    def is_table(self) -> bool:
        """Whether it reads columns and nothing else."""
        return len(self.scalers) == len(self.fields) == 1

    @property
    def shape(self) -> tuple[int, ...]:
        first, *others = self.fields.values()
        return (sum(self.widths),) if others else first.shape

    @cached_property
    def widths(self) -> list[int]:
        return [len(each.centre) for each in self.fields.values()]

    @property
    def device(self) -> torch.device:
        return next(iter(self.fields.values())).centre.device

    @cached_property
    def scalers(self) -> dict[str, ColumnScaler]:
        return {name: each.scaler for name, each in self.fields.items() if each.scaler}

    def takes_whole(self, rows: int) -> bool:
        """Whether a batch's features can be made before any of it is learned."""
        return not self.scalers and rows <= WHOLE_BATCH

    def unreadable(self, inputs: dict[str, Tensor]) -> Mask:
        """The rows that a scaler can read only in part until it has adapted to them."""
        masks = [scaler.unreadable(inputs[name]) for name, scaler in self.scalers.items()]
        return reduce(or_, masks)

    def adapted(self, inputs: dict[str, Tensor]) -> "Encoder":
        return self.with_scalers(
            {name: scaler.adapted(inputs[name]) for name, scaler in self.scalers.items()}
        )

    def with_scalers(self, scalers: dict[str, ColumnScaler]) -> "Encoder":
        changed = {name: replace(self.fields[name], scaler=new) for name, new in scalers.items()}
        return replace(self, fields=self.fields | changed) if changed else self


def missing_rows(values: Tensor) -> Tensor:
    return values.flatten(1).isnan().all(1)
