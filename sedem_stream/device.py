"""Choosing a device, and moving values between it and the host.

Features and weights are tensors on the model's device. Whatever is indexed by label, component or
expert is a NumPy array on the host: it is small, it decides what happens next, and an operation on
it costs a third of a tensor's.

Reading a tensor on the host synchronises with a GPU, which stalls both. A learning step does so
three times at most: for the ELBOs, for the fingerprints, and for what the selector measures as it
learns. `tests/learner/test_waits.py` counts them.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import is_dataclass, replace
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sedem_stream.errors import InvalidInput

Ints = NDArray[np.int64]
"""Integers on the host: indices, counts, or the ids of labels, components and experts."""
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
SampleIds = NDArray[np.object_]
"""The ids that callers gave to samples, as strings. A sample with none has the empty string."""
T = TypeVar("T")
Later = Callable[[], T]
"""A function that returns a value once its tensors have reached the host. See `to_host_later`."""

CPU = torch.device("cpu")
IN_PLACE = {"in_place": True}
"""Metadata for a field whose tensors are updated in place, and so must be copied to be kept.

Every other tensor of a model is replaced and never changed, so snapshots and checkpoints share it.
"""

_GPUS_IN_USE: list[torch.device] = []


def find_device(name: str = "auto") -> torch.device:
    """Resolve a device's name, and check that the device works.

    Args:
        name: `cpu`, `cuda`, `cuda:N`, or `auto` for CUDA where there is one and else the CPU.

    Returns:
        The device. A GPU always has its index.

    Raises:
        InvalidInput: If the name is unknown, or the device is missing or unusable.
    """
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return CPU
    match = re.fullmatch(r"auto|cuda(?::(\d+))?", name)
    if match is None:
        raise InvalidInput(f"unknown device {name!r}; use auto, cpu, cuda or cuda:N")
    index = int(match[1] or 0)
    present = torch.cuda.device_count()
    if index >= present:
        raise InvalidInput(f"device {name} is missing: torch finds {present} CUDA devices here")
    device = torch.device("cuda", index)
    if device not in _GPUS_IN_USE:
        _check_usable(device)
        _GPUS_IN_USE.append(device)
    return device


def _check_usable(device: torch.device) -> None:
    """Run a small computation, since torch also counts the devices that CUDA cannot use.

    This also loads torch's CUDA linear algebra, which two threads must not do at once.
    """
    try:
        torch.linalg.cholesky(torch.eye(2, device=device)).cpu()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        reason = str(error).partition("\n")[0]
        raise InvalidInput(f"device {device} is unusable ({reason}); use cpu instead") from error


def gpu_failure() -> str | None:
    """Say why a GPU is lost to this process, or return None if all that it uses still work.

    After a sticky error, every CUDA call repeats it until the process ends.
    """
    for device in _GPUS_IN_USE:
        try:
            torch.cuda.synchronize(device)
        except RuntimeError as error:
            return str(error).partition("\n")[0]
    return None


def full_precision(device: torch.device) -> AbstractContextManager[Any]:
    """Suspend any autocast that a caller has on, such as for the network behind its embeddings."""
    kind = "cuda" if device.type == "cuda" else "cpu"
    return torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext()


def training_modes(device: torch.device) -> AbstractContextManager[Any]:
    """Suspend a caller's autocast, and its inference mode, under which nothing can be trained."""
    precision = full_precision(device)
    return _without_inference_mode(precision) if torch.is_inference_mode_enabled() else precision


@contextmanager
def _without_inference_mode(precision: AbstractContextManager[Any]) -> Iterator[None]:
    with torch.inference_mode(False), precision:
        yield


def to_host(tensor: Tensor) -> NDArray[Any]:
    """Read a tensor as an array, which waits for the device. On a CPU, the two share memory."""
    return (tensor if tensor.is_cpu else tensor.cpu()).numpy()


def to_host_later(tensor: Tensor) -> Later[NDArray[Any]]:
    """Start copying a tensor to the host, and return a function that reads the copy.

    Only that function waits. A device works in order, so one wait brings all the copies that were
    started before it. Start them all first, and read them afterwards.
    """
    if tensor.is_cpu:
        return tensor.numpy
    copy = tensor.to(CPU, non_blocking=True)
    stream = torch.cuda.current_stream(tensor.device)
    arrival = stream.record_event()

    def read() -> NDArray[Any]:
        if not arrival.query():
            stream.synchronize()
        return copy.numpy()

    return read


def to_device(values: NDArray[Any] | Tensor, device: torch.device) -> Tensor:
    """Send values to `device` without waiting for it. On a CPU, the result shares their memory."""
    tensor = values if isinstance(values, Tensor) else torch.from_numpy(values)
    if tensor.is_cpu and device.type == "cpu":
        return tensor
    if not tensor.is_cpu:
        return tensor.to(device)
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def chunk_size(on_cpu: int, device: torch.device) -> int:
    """Choose how much of a job to do at a time, if the whole job is of a bounded size.

    A CPU does `on_cpu`. A GPU does it all at once, which takes fewer calls and fewer waits.
    """
    return on_cpu if device.type == "cpu" else 1 << 30


def copied_to(device: torch.device, value: Any) -> Any:
    """Copy a tensor, or a dataclass that holds tensors, to `device`."""
    if isinstance(value, Tensor):
        return value.to(device, copy=True).contiguous()
    if not is_dataclass(value) or isinstance(value, type):
        return value
    return replace(value, **{name: copied_to(device, part) for name, part in vars(value).items()})


def take(tensor: Tensor, rows: Ints) -> Tensor:
    """Copy some rows of a tensor. Unlike `tensor[rows]`, this does not wait for the device."""
    return tensor.index_select(0, to_device(rows, tensor.device))


def mark_work(device: torch.device) -> torch.cuda.Event | None:
    """Record an event at the end of this thread's CUDA stream. A CPU needs none."""
    return torch.cuda.current_stream(device).record_event() if device.type == "cuda" else None


def finish_work(device: torch.device) -> None:
    """Wait for this thread's CUDA stream, so that any other stream may read its results."""
    if device.type != "cpu":
        torch.cuda.current_stream(device).synchronize()


def on_prediction_stream(
    device: torch.device, after: torch.cuda.Event | None
) -> AbstractContextManager[None]:
    """Run a block on the predictions' own CUDA stream.

    Its work waits for the event `after`, from `mark_work`, and not for any learning queued later.
    """
    if after is None:
        return nullcontext()
    stream = _prediction_stream(device)
    stream.wait_event(after)
    return torch.cuda.stream(stream)


@cache
def _prediction_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device, priority=-1)
