"""Layers as functions of plain dictionaries of weights.

Training works on a copy of the dictionary, so a snapshot can share the old one with no lock.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

Weights = dict[str, Tensor]

# These end the names of batch normalisation's running statistics, which no gradient changes.
STATISTIC_SUFFIXES = (".mean", ".variance")


def new_layer(name: str, shape: tuple[int, ...], generator: torch.Generator) -> Weights:
    """Initialise a dense or convolutional layer with `shape[0]` outputs.

    The weights are uniform within ±1 / sqrt(fan-in), as in torch's own layers. The bias is zero.
    """
    fan_in = math.prod(shape[1:])
    bound = fan_in**-0.5
    return {
        f"{name}.weight": torch.empty(shape).uniform_(-bound, bound, generator=generator),
        f"{name}.bias": torch.zeros(shape[0]),
    }


def copied(weights: Weights) -> Weights:
    """Copy weights that are to be updated in place, since snapshots share the originals."""
    return {name: weight.clone() for name, weight in weights.items()}


def dense(weights: Weights, name: str, inputs: Tensor) -> Tensor:
    """Apply the dense layer `name` to `[samples, inputs]`."""
    return F.linear(inputs, weights[f"{name}.weight"], weights[f"{name}.bias"])
