"""Layers as functions of plain dictionaries of weights.

A step makes a new dictionary, so a snapshot can share the old one with no lock and no copy.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

Weights = dict[str, Tensor]

# Weights whose names end so are batch statistics, which no gradient changes.
STATISTICS = (".mean", ".variance")


def new_layer(name: str, shape: tuple[int, ...], generator: torch.Generator) -> Weights:
    """A dense or convolutional layer of `shape[0]` outputs, drawn as torch's own layers are."""
    bound = math.prod(shape[1:]) ** -0.5
    return {
        f"{name}.weight": torch.empty(shape).uniform_(-bound, bound, generator=generator),
        f"{name}.bias": torch.zeros(shape[0]),
    }


def copied(weights: Weights) -> Weights:
    """To be updated in place, while snapshots go on sharing the originals."""
    return {name: weight.clone() for name, weight in weights.items()}


def dense(weights: Weights, name: str, inputs: Tensor) -> Tensor:
    return F.linear(inputs, weights[f"{name}.weight"], weights[f"{name}.bias"])
