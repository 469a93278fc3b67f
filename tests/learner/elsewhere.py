"""A pretend accelerator. It computes on the CPU, and refuses the mixing that CUDA refuses.

It finds values on the wrong side, and lists the operations that would be queued and those at which
the host would wait. It says nothing of CUDA's kernels or speed.
"""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

ELSEWHERE = torch.device("meta")
aten = torch.ops.aten
# These take some arguments from the host.
CROSSINGS = {aten._to_copy, aten.copy_, aten.index, aten.index_put_}
# These read a solver's status. Others that wait have one of torch's tags for it.
CHECKED = {aten._linalg_check_errors, aten._linalg_eigh, aten._linalg_svd, aten.cholesky_solve}
READING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Stream:
    """The accelerator's one queue of work, with as much of CUDA's interface as the learner uses."""

    def __init__(self):
        self.operations = []
        self.waits = []
        self._done = 0

    def synchronize(self, cause="synchronize"):
        self.waits.append(str(cause))
        self._done = len(self.operations)

    def record_event(self):
        queued = len(self.operations)
        return SimpleNamespace(query=lambda: queued <= self._done)


stream = Stream()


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
        if is_remote or kwargs.get("device") == ELSEWHERE:
            stream.operations.append((func, *(each.shape for each in tensors)))
            if makes_host_wait(func, tensors, args, kwargs):
                stream.synchronize(func)
        if kwargs.get("device") is not None:
            is_remote = kwargs["device"] == ELSEWHERE
            kwargs["device"] = torch.device("cpu")
        args, kwargs = tree_map_only(Remote, lambda each: each.on_cpu, (args, kwargs))
        result = func(*args, **kwargs)
        if func.overloadpacket is aten.copy_:
            is_remote = isinstance(tensors[0], Remote)
        return tree_map_only(torch.Tensor, Remote, result) if is_remote else result


def makes_host_wait(func, tensors, args, kwargs):
    """On CUDA, a plain copy waits whichever way it goes."""
    if func.overloadpacket is aten._to_copy:
        is_crossing = kwargs.get("device", args[0].device) != args[0].device
        return is_crossing and not kwargs.get("non_blocking")
    if func.overloadpacket in CROSSINGS:
        has_mask = (
            any(each.dtype == torch.bool for each in tensors[1:]) and func != aten.copy_.default
        )
        return has_mask or any(each.ndim and not isinstance(each, Remote) for each in tensors)
    return func.overloadpacket in CHECKED or not READING.isdisjoint(func.tags)


class Calls(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func is torch.Tensor.tolist and isinstance(args[0], Remote):
            stream.synchronize("tolist")
            return args[0].on_cpu.tolist()
        is_assigned = func is torch.Tensor.__setitem__ and isinstance(args[0], Remote)
        if is_assigned and not isinstance(args[2], torch.Tensor):
            # A number would become a meta tensor, which has no value.
            return func(*args[:2], args[0].new_full((), args[2]))
        return func(*args, **kwargs)


@contextmanager
def pretend_accelerator():
    stream.__init__()
    with Calls(), Operations(), patch("torch.cuda.current_stream", lambda device: stream):
        yield ELSEWHERE
