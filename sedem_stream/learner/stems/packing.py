"""Faster linear layers for a frozen network on an x86 CPU.

A matrix product first copies its weights into its kernel's layout, which for a few short texts
takes as long as the arithmetic. oneDNN can do that once.
"""

from functools import partial

import torch
from torch import Tensor, nn

# The layout is chosen for about this many rows, and suits any number.
USUAL_ROWS = 64


def pack_linear_layers(network: nn.Module) -> None:
    """In place, at the cost of a second copy of their weights. Only rounding changes."""
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (is_x86 and torch.backends.mkldnn.is_available()):
        return
    for layer in network.modules():
        if type(layer) is nn.Linear and layer.weight.is_cpu and layer.weight.dtype == torch.float32:
            weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), USUAL_ROWS)
            layer.forward = partial(_product, weight, layer.bias)  # type: ignore[method-assign]


def _product(weight: Tensor, bias: Tensor | None, rows: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows.contiguous(), weight, bias, "none", [], "")
