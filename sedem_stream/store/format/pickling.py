"""A learner inside a pickle, as plain values that later releases and other devices open."""

from typing import Any

import safetensors.torch
import torch

from sedem_stream.learner import Learner
from sedem_stream.store.format import VERSION
from sedem_stream.store.format.codec import Packed

Pickled = tuple[int, Any, bytes]


def pickled(learner: Learner) -> Pickled:
    packed = Packed.of(learner.state)
    return VERSION, packed.tree, safetensors.torch.save(packed.tensors)


def unpickled(state: Pickled, device: torch.device) -> Learner:
    version, tree, tensors = state
    packed = Packed.stored("the pickled model", version, tree, safetensors.torch.load(tensors))
    return Learner.from_state(packed.unpack(device), device)
