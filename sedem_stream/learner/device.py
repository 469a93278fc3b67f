"""Where a model's tensors live."""

import re

import torch

from sedem_stream.errors import InvalidInput


def find_device(name: str = "auto") -> torch.device:
    """Resolve `auto`, `cpu`, `cuda` or `cuda:N`. `auto` takes CUDA where there is one."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    match = re.fullmatch(r"auto|cuda(?::(\d+))?", name)
    if match is None:
        raise InvalidInput(f"unknown device {name!r}; use auto, cpu, cuda or cuda:N")
    index, present = int(match[1] or 0), torch.cuda.device_count()
    if index >= present:
        raise InvalidInput(f"device {name} is missing: torch finds {present} CUDA devices here")
    return torch.device("cuda", index)
