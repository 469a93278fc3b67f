"""The shapes of experts' networks, and which one a model gets."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.learner.experts.layers import Weights, dense, new_layer
from sedem_stream.settings import Settings


def on_one_scale(outputs: Tensor) -> Tensor:
    """Standardise each sample's outputs, or the smallest features would win every ELBO contest.

    The authors' scripts get this from batch statistics at test time, which one query does not have.
    """
    return F.layer_norm(outputs, outputs.shape[1:])


@dataclass(frozen=True)
class Mlp:
    """Two hidden layers give the expert's features, and its head reads them directly."""

    inputs: int
    width: int

    @property
    def head_width(self) -> int:
        return self.width

    def new_weights(self, generator: torch.Generator) -> Weights:
        first = new_layer("first", (self.width, self.inputs), generator)
        return first | new_layer("second", (self.width, self.width), generator)

    def extract(self, weights: Weights, features: Tensor, training: bool = False) -> Tensor:
        return dense(weights, "second", dense(weights, "first", features).relu_()).relu_()

    def neck(self, weights: Weights, mixed: Tensor) -> Tensor:
        return mixed


@dataclass(frozen=True)
class NormalisedMlp(Mlp):
    """The paper's network for anything but colour images."""

    def extract(self, weights: Weights, features: Tensor, training: bool = False) -> Tensor:
        for name in ("first", "second"):
            features = on_one_scale(dense(weights, name, features)).relu()
        return features


@dataclass(frozen=True)
class Cnn:
    """The paper's network for colour images: two convolutions, and a wide layer after the mask."""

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
        for name in ("first", "second"):
            maps = F.conv2d(maps, weights[f"{name}.weight"], padding=2)
            maps = F.max_pool2d(maps, 2, ceil_mode=True)
            norm = (weights[f"{name}.{part}"] for part in ("mean", "variance", "gain", "bias"))
            mean, variance, gain, bias = norm
            maps = F.batch_norm(maps, mean, variance, gain, bias, training and len(maps) > 1)
            maps = (on_one_scale(maps) if name == "second" else maps).relu()
        return maps.flatten(1)

    def neck(self, weights: Weights, mixed: Tensor) -> Tensor:
        return dense(weights, "neck", mixed).relu()


Network = Mlp | Cnn


def network_for(shape: tuple[int, ...], settings: Settings) -> Network:
    """Choose the network for stem features of `shape`."""
    if settings.network != "published":
        return Mlp(math.prod(shape), settings.hidden_units)
    if len(shape) == 3 and shape[0] > 1:
        return Cnn(shape)
    return NormalisedMlp(math.prod(shape), settings.hidden_units)
