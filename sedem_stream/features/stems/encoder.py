"""From decoded inputs to features: each field goes through its stem, and is then standardised."""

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

# A batch of up to this many rows is encoded at once, and a larger one step by step.
MAX_WHOLE_BATCH_ROWS = 2048
# Features with a smaller standard deviation are as good as constant, and are not magnified.
MIN_SPREAD = 1e-4


@dataclass(frozen=True)
class Unchanged:
    """The stem of a field whose layout already reads it as features."""

    def __call__(self, features: Tensor) -> Tensor:
        return features


@dataclass(frozen=True)
class FieldEncoder:
    """One field's stem, with the scaling of its input and of its output."""

    scaler: ColumnScaler | None
    """Only a stem that reads columns has one."""
    stem: Stem[Any]
    centre: Tensor
    spread: float
    """It is one number for all features, so that they keep their relative sizes."""
    shape: tuple[int, ...]
    """The shape of one sample's features: `[width]`, or the image's if they are its pixels."""
    may_be_missing: bool = False
    """Whether a row of NaN is a sample without the field. Its features are then all zero."""

    @classmethod
    def fit(cls, stem: Stem[Any], values: Tensor, scaler: ColumnScaler | None = None) -> Self:
        """Measure the centre and the spread of the stem's features on a stream's first values."""
        features = stem(scaler(values.cpu(), values.device) if scaler else values)
        shape = tuple(features.shape[1:])
        if len(shape) > 1:
            # Pixels keep the scale on which the paper's networks read them.
            return cls(scaler, stem, torch.zeros_like(features[0].flatten()), 1.0, shape)
        spread = float(features.var(0, correction=0).mean().sqrt())
        return cls(scaler, stem, features.mean(0), spread if spread > MIN_SPREAD else 1.0, shape)

    def __call__(self, values: Tensor) -> Tensor:
        if not self.may_be_missing:
            return self._encode(values)
        # A scaler reads NaN as a gap, but no stem can.
        features = self._encode(values if self.scaler else values.nan_to_num())
        is_missing = to_device(missing_rows(values)[:, None], features.device)
        return features.masked_fill_(is_missing, 0)

    def _encode(self, values: Tensor) -> Tensor:
        device = self.centre.device
        inputs = self.scaler(values, device) if self.scaler else to_device(values, device)
        features = self.stem(inputs)
        if len(self.shape) > 1:
            features = features.flatten(1)
        return (features - self.centre).div_(self.spread)


@dataclass(frozen=True)
class Encoder:
    """The encoders of all of a model's fields. A sample's features are theirs, concatenated."""

    fields: dict[str, FieldEncoder]

    def __call__(self, inputs: dict[str, Tensor]) -> Tensor:
        """Encode inputs on the host into float32 `[rows, width]` on the model's device."""
        parts = [encoder(inputs[name]) for name, encoder in self.fields.items()]
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]

    @cached_property
    def table(self) -> str | None:
        """The name of the field that is a table or a narrow vector, if any. It is always last."""
        last = list(self.fields)[-1]
        return last if last in self.scalers else None

    @cached_property
    def embedded_spans(self) -> list[slice]:
        """The range of the features of each field other than the table."""
        bounds = pairwise(accumulate(self.widths, initial=0))
        spans = [slice(start, stop) for start, stop in bounds]
        return spans[:-1] if self.table else spans

    @cached_property
    def reads_pixels(self) -> bool:
        """Whether the only field is an image, with no pretrained stem."""
        first, *others = self.fields.values()
        return not others and isinstance(first.stem, Resized)

    @cached_property
    def is_table(self) -> bool:
        """Whether the only field is a table or a narrow vector."""
        return len(self.scalers) == len(self.fields) == 1

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one sample's features, before they are flattened."""
        first, *others = self.fields.values()
        return (sum(self.widths),) if others else first.shape

    @cached_property
    def widths(self) -> list[int]:
        """The number of features of each field."""
        return [len(encoder.centre) for encoder in self.fields.values()]

    @cached_property
    def device(self) -> torch.device:
        return next(iter(self.fields.values())).centre.device

    @cached_property
    def scalers(self) -> dict[str, ColumnScaler]:
        return {name: encoder.scaler for name, encoder in self.fields.items() if encoder.scaler}

    def can_encode_at_once(self, rows: int) -> bool:
        """Say whether a batch can be encoded before any of it is learned.

        It cannot if there is a scaler, since that adapts between the batch's steps.
        """
        return not self.scalers and rows <= MAX_WHOLE_BATCH_ROWS

    def unreadable(self, inputs: dict[str, Tensor]) -> Mask:
        """Mark the rows that a scaler can read only in part until it has adapted to them."""
        masks = [scaler.unreadable(inputs[name]) for name, scaler in self.scalers.items()]
        return reduce(or_, masks)

    def adapted(self, inputs: dict[str, Tensor]) -> "Encoder":
        """Return the encoder whose scalers have adapted to these inputs."""
        return self.with_scalers(
            {name: scaler.adapted(inputs[name]) for name, scaler in self.scalers.items()}
        )

    def with_scalers(self, scalers: dict[str, ColumnScaler]) -> "Encoder":
        """Return the encoder with these scalers. It is this one if none of them is new."""
        changed = {
            name: replace(self.fields[name], scaler=scaler)
            for name, scaler in scalers.items()
            if scaler is not self.fields[name].scaler
        }
        return replace(self, fields=self.fields | changed) if changed else self


def missing_rows(values: Tensor) -> Tensor:
    """Mark the rows that are all NaN."""
    return values.flatten(1).isnan().all(1)
