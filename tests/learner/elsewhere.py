"""A pretend accelerator. It computes on the CPU, and refuses the mixing that CUDA refuses.

It finds values on the wrong side. It says nothing of CUDA's kernels, streams or speed.
"""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

ELSEWHERE = torch.device("meta")
aten = torch.ops.aten
# These take some arguments from the host.
CROSSINGS = {aten._to_copy, aten.copy_, aten.index, aten.index_put_}


class Remote(torch.Tensor):
    @staticmethod
    @torch.inference_mode(False)
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        remote = cls._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=ELSEWHERE, **layout
        )
        remote.on_cpu = values
        return remote

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return Operations().__torch_dispatch__(func, types, args, kwargs)


class Operations(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        is_remote = any(isinstance(each, Remote) for each in tensors)
        if is_remote and func.overloadpacket not in CROSSINGS:
            assert all(isinstance(each, Remote) or not each.ndim for each in tensors), func
            assert kwargs.get("generator") is None, func
        if kwargs.get("device") is not None:
            is_remote, kwargs["device"] = kwargs["device"] == ELSEWHERE, torch.device("cpu")
        args, kwargs = tree_map_only(Remote, lambda each: each.on_cpu, (args, kwargs))
        result = func(*args, **kwargs)
        if func.overloadpacket is aten.copy_:
            is_remote = isinstance(tensors[0], Remote)
        return tree_map_only(torch.Tensor, Remote, result) if is_remote else result


class Calls(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func is torch.Tensor.tolist and isinstance(args[0], Remote):
            return args[0].on_cpu.tolist()
        if func is torch.Tensor.__setitem__ and isinstance(args[0], Remote):
            # Assigning a number would make a meta tensor of it, which has no value.
            return func(*tree_map_only(Remote, lambda each: each.on_cpu, args))
        return func(*args, **kwargs)


@contextmanager
def pretend_accelerator():
    with Calls(), Operations():
        yield ELSEWHERE
