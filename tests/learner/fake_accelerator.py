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
    """A tensor that claims to be on the accelerator, and holds its values in `on_cpu`."""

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


def tensors_in(values):
    """List the tensors among an operation's arguments. torch's pytrees are many times slower."""
    tensors = []
    for value in values:
        if isinstance(value, torch.Tensor):
            tensors.append(value)
        elif isinstance(value, (list, tuple)):
            tensors += tensors_in(value)
    return tensors


def unwrapped(value):
    if isinstance(value, (list, tuple)):
        return [unwrapped(each) for each in value]
    return value.on_cpu if isinstance(value, Remote) else value


def wrapped(value):
    if isinstance(value, (list, tuple)):
        return type(value)(wrapped(each) for each in value)
    return Remote(value) if isinstance(value, torch.Tensor) else value


class Operations(TorchDispatchMode):
    """Checks and records each operation on the accelerator, and runs it on the CPU."""

    @classmethod
    def _should_skip_dynamo(cls):
        """Nothing is compiled here, and shielding each call would import torch's compiler."""
        return False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = tensors_in([*args, *kwargs.values()])
        is_remote = any(isinstance(each, Remote) for each in tensors)
        target = kwargs.get("device")
        if not is_remote and target != ELSEWHERE:
            return func(*args, **kwargs)

        if is_remote and func.overloadpacket not in CROSSINGS:
            assert all(isinstance(each, Remote) or not each.ndim for each in tensors), func
            assert kwargs.get("generator") is None, func
        stream.operations.append((func, *(each.shape for each in tensors)))
        if makes_host_wait(func, tensors, args, kwargs):
            stream.synchronize(func)

        kwargs = {name: unwrapped(value) for name, value in kwargs.items()}
        if target is not None:
            is_remote = target == ELSEWHERE
            kwargs["device"] = torch.device("cpu")
        if func.overloadpacket is aten.copy_:
            is_remote = isinstance(tensors[0], Remote)
        result = func(*unwrapped(args), **kwargs)
        return wrapped(result) if is_remote else result


def makes_host_wait(func, tensors, args, kwargs):
    """Say whether CUDA would wait here. A blocking copy waits whichever way it goes."""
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
    """Handles the two methods that read or make values before any operation is dispatched."""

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
