"""From checked inputs to features: the stem that suits them, with its output standardised."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from sedem_stream.learner.device import Mask, to_host
from sedem_stream.learner.inputs import Inputs, Layout
from sedem_stream.learner.inputs.arrays import VectorLayout
from sedem_stream.learner.inputs.images import ImageLayout
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.state import stored
from sedem_stream.learner.stems.images import ImageStem, Pixels, Size, find_recipe, resize
from sedem_stream.learner.stems.vectors import FourierStem, WideStem

# Images encoded at a time, on a CPU and on a GPU: it bounds a stem's working memory.
CHUNK, GPU_CHUNK = 64, 256
# Up to this many images are encoded as one batch, ahead of the steps that they fall into.
WHOLE_BATCH = 2048
# Features that vary less than this are as good as constant, and are not magnified.
LEAST_SPREAD = 1e-4


@stored
@dataclass(frozen=True)
class Resized:
    """An image stem, behind the step that brings images to its working size."""

    stem: ImageStem
    size: Size

    def __call__(self, pixels: Tensor) -> Tensor:
        if pixels.shape[0] > (chunk := CHUNK if pixels.is_cpu else GPU_CHUNK):
            return torch.cat([self(part) for part in pixels.split(chunk)])
        return self.stem(resize(pixels.float(), self.size))


Stem = Resized | FourierStem | WideStem


@stored
@dataclass(frozen=True)
class Encoder:
    stem: Stem
    centre: Tensor
    spread: float
    """One for all features, so that their relative sizes stay as the stem made them."""
    shape: tuple[int, ...]
    """Of one sample's features: `[width]`, or the image's when they are its pixels."""

    @classmethod
    def fit(cls, inputs: Tensor, layout: Layout, settings: Settings) -> Self:
        """Fit, without labels, on the first samples of a stream."""
        stem = _fit_stem(inputs, layout, settings)
        features = stem(inputs)
        if isinstance(stem, Resized) and isinstance(stem.stem, Pixels):
            return cls(stem, torch.zeros_like(features[0]), 1.0, tuple(inputs.shape[1:]))
        spread = float(features.var(0, correction=0).mean().sqrt())
        spread = spread if spread > LEAST_SPREAD else 1.0
        return cls(stem, features.mean(0), spread, (features.shape[1],))

    def __call__(self, inputs: Tensor) -> Tensor:
        """float32 `[rows, width]`, from inputs on the model's device."""
        return (self.stem(inputs) - self.centre).div_(self.spread)

    @property
    def adapts(self) -> bool:
        return isinstance(self.stem, FourierStem)

    def takes_whole(self, rows: int) -> bool:
        """Whether a batch's features can be made before any of it is learned."""
        return isinstance(self.stem, Resized) and rows <= WHOLE_BATCH

    def unreadable(self, inputs: Tensor) -> Mask:
        """The rows that the stem can read only in part until it has adapted to them."""
        assert isinstance(self.stem, FourierStem)
        return to_host(self.stem.unreadable(inputs))

    def adapted(self, inputs: Tensor) -> Self:
        """Let columns that have only now begun to vary take their scale from `inputs`."""
        if isinstance(self.stem, FourierStem):
            return replace(self, stem=self.stem.adapted(inputs))
        return self

    def widened(self, columns: tuple[str, ...]) -> Self:
        """Accept a table's new columns."""
        assert isinstance(self.stem, FourierStem)
        return replace(self, stem=self.stem.widened(columns))


@dataclass(frozen=True)
class Encoded:
    """A checked batch with its features, which stand for as long as the model keeps `encoder`."""

    inputs: Inputs
    encoder: Encoder
    features: Tensor


def _fit_stem(inputs: Tensor, layout: Layout, settings: Settings) -> Stem:
    if isinstance(layout, ImageLayout):
        recipe = find_recipe(settings.stem)
        size = recipe.working_size(layout.native[1:] if layout.native else None)
        generator = torch.Generator().manual_seed(settings.seed)
        return Resized(recipe.fit(resize(inputs.float(), size), generator), size)
    if isinstance(layout, VectorLayout):
        if layout.width >= settings.wide_vector:
            return WideStem.fit(inputs)
        columns = tuple(map(str, range(layout.width)))
    else:
        columns = layout.columns
    return FourierStem.fit(inputs, columns, settings.fourier_features, settings.seed)
