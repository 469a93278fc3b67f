"""The architectures of experts' networks. They hold no weights, which are passed to each call.

Each has an *extractor*, from the stem's features to `[samples, width]`, and a *neck*, from the
knowledge mask's mix of extractors to the head's input, `[samples, head_width]`.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.learner.experts.layers import Weights, dense, new_layer
from sedem_stream.settings import Settings


def layer_norm(outputs: Tensor) -> Tensor:
    """Standardise each sample's outputs, so that different experts' features are on one scale.

    Otherwise the expert with the smallest features would always have the highest ELBO. The authors'
    scripts get this from batch statistics at test time, which a single query does not have.
    """
    return F.layer_norm(outputs, outputs.shape[1:])


@dataclass(frozen=True)
class Mlp:
    """The default network: two ReLU layers of `width` units over `inputs` features, and no neck."""

    inputs: int
    width: int

    @property
    def head_width(self) -> int:
        return self.width

    def new_weights(self, generator: torch.Generator) -> Weights:
        first = new_layer("first", (self.width, self.inputs), generator)
        second = new_layer("second", (self.width, self.width), generator)
        return first | second

    def extract(self, weights: Weights, features: Tensor, training: bool = False) -> Tensor:
        hidden = dense(weights, "first", features).relu_()
        return dense(weights, "second", hidden).relu_()

    def neck(self, weights: Weights, mixed: Tensor) -> Tensor:
        return mixed


@dataclass(frozen=True)
class NormalisedMlp(Mlp):
    """The paper's network for anything but colour images: an MLP with layer normalisation."""

    def extract(self, weights: Weights, features: Tensor, training: bool = False) -> Tensor:
        for name in ("first", "second"):
            features = layer_norm(dense(weights, name, features)).relu()
        return features


@dataclass(frozen=True)
class Cnn:
    """The paper's network for colour images.

    The extractor has two 5×5 convolutions, each with 2×2 pooling and batch normalisation. The neck
    is one wide dense layer.

    Attributes:
        shape: An image's channels, rows and columns.
        channels: The number of channels that each convolution puts out.
        head_width: The width of the neck.
    """

    shape: tuple[int, ...]
    channels: tuple[int, int] = (32, 64)
    head_width: int = 1024

    @property
    def width(self) -> int:
        _, rows, columns = self.shape
        return self.channels[1] * math.ceil(rows / 4) * math.ceil(columns / 4)

    def new_weights(self, generator: torch.Generator) -> Weights:
        weights = new_layer("neck", (self.head_width, self.width), generator)
        inputs = self.shape[0]
        for name, outputs in zip(("first", "second"), self.channels, strict=True):
            weights |= new_layer(name, (outputs, inputs, 5, 5), generator)
            weights[f"{name}.mean"] = torch.zeros(outputs)
            weights[f"{name}.variance"] = torch.ones(outputs)
            weights[f"{name}.gain"] = torch.ones(outputs)
            inputs = outputs
        return weights

    def extract(self, weights: Weights, features: Tensor, training: bool = False) -> Tensor:
        maps = features.view(-1, *self.shape).contiguous(memory_format=torch.channels_last)
        maps = _convolution_block(weights, "first", maps, training).relu()
        maps = _convolution_block(weights, "second", maps, training)
        return layer_norm(maps).relu().flatten(1)

    def neck(self, weights: Weights, mixed: Tensor) -> Tensor:
        return dense(weights, "neck", mixed).relu()


def _convolution_block(weights: Weights, name: str, maps: Tensor, training: bool) -> Tensor:
    """Convolve, pool and normalise. In training, this updates the running statistics in place."""
    maps = F.conv2d(maps, weights[f"{name}.weight"], padding=2)
    maps = F.max_pool2d(maps, 2, ceil_mode=True)
    return F.batch_norm(
        maps,
        running_mean=weights[f"{name}.mean"],
        running_var=weights[f"{name}.variance"],
        weight=weights[f"{name}.gain"],
        bias=weights[f"{name}.bias"],
        training=training and len(maps) > 1,
    )


Network = Mlp | Cnn


def network_for(shape: tuple[int, ...], settings: Settings) -> Network:
    """Choose the network for stem features of `shape`."""
    if settings.network != "published":
        return Mlp(math.prod(shape), settings.hidden_units)
    is_colour_image = len(shape) == 3 and shape[0] > 1
    if is_colour_image:
        return Cnn(shape)
    return NormalisedMlp(math.prod(shape), settings.hidden_units)
