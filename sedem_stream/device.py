"""Where a model's values live.

Features and weights are tensors on the model's device. Whatever is counted in labels, components or
experts is a NumPy array on the host: it is small, it decides what happens next, and an operation on
it costs a third of a tensor's.

A step waits for a GPU three times at most: for the scores; for the fingerprints; and for
what the selector measures as it learns. `tests/learner/test_waits.py` counts them.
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

Ids = NDArray[np.int64]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
Names = NDArray[np.object_]
"""Samples' ids, as text. A sample with none has the empty one."""
T = TypeVar("T")
Later = Callable[[], T]
"""Gives a value whose tensors are on their way to the host. See `to_host_later`."""

CPU = torch.device("cpu")
IN_PLACE = {"in_place": True}
"""Metadata for a field whose tensors are updated in place, and so must be copied to be kept.

Every other tensor of a model is replaced and never changed, so snapshots and checkpoints share it.
"""

_GPUS_IN_USE: list[torch.device] = []


def find_device(name: str = "auto") -> torch.device:
    """Resolve `auto`, `cpu`, `cuda` or `cuda:N`. `auto` takes CUDA where there is one."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return CPU
    match = re.fullmatch(r"auto|cuda(?::(\d+))?", name)
    if match is None:
        raise InvalidInput(f"unknown device {name!r}; use auto, cpu, cuda or cuda:N")
    index, present = int(match[1] or 0), torch.cuda.device_count()
    if index >= present:
        raise InvalidInput(f"device {name} is missing: torch finds {present} CUDA devices here")
    if (device := torch.device("cuda", index)) not in _GPUS_IN_USE:
        _prove_usable(device)
        _GPUS_IN_USE.append(device)
    return device


def _prove_usable(device: torch.device) -> None:
    """The count of devices comes from NVML, which also counts those that CUDA cannot use.

    This also loads torch's CUDA linear algebra, which two threads must not do at once.
    """
    try:
        torch.linalg.cholesky(torch.eye(2, device=device)).cpu()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        reason = str(error).partition("\n")[0]
        raise InvalidInput(f"device {device} is unusable ({reason}); use cpu instead") from error


def gpu_failure() -> str | None:
    """Why a GPU is lost to this process: after a sticky error, every CUDA call repeats it."""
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


def plain_modes(device: torch.device) -> AbstractContextManager[Any]:
    """Also suspend a caller's inference mode, whose tensors could not be learned from."""
    precision = full_precision(device)
    return _without_inference_mode(precision) if torch.is_inference_mode_enabled() else precision


@contextmanager
def _without_inference_mode(precision: AbstractContextManager[Any]) -> Iterator[None]:
    with torch.inference_mode(False), precision:
        yield


def to_host(tensor: Tensor) -> NDArray[Any]:
    """Waits for the device. On a CPU, the two share memory."""
    return (tensor if tensor.is_cpu else tensor.cpu()).numpy()


def to_host_later(tensor: Tensor) -> Later[NDArray[Any]]:
    """Does not wait. A device works in order, so one wait brings all that was asked for before it.

    So ask for everything first, and read afterwards.
    """
    if tensor.is_cpu:
        return tensor.numpy
    copy, stream = tensor.to(CPU, non_blocking=True), torch.cuda.current_stream(tensor.device)
    arrival = stream.record_event()

    def read() -> NDArray[Any]:
        if not arrival.query():
            stream.synchronize()
        return copy.numpy()

    return read


def to_device(values: NDArray[Any] | Tensor, device: torch.device) -> Tensor:
    """Does not wait. On a CPU, the two share memory."""
    tensor = values if isinstance(values, Tensor) else torch.from_numpy(values)
    if tensor.is_cpu and device.type == "cpu":
        return tensor
    if not tensor.is_cpu:
        return tensor.to(device)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def chunk_size(on_cpu: int, device: torch.device) -> int:
    """For work that is bounded as a whole. A GPU takes it at once, with fewer calls and waits."""
    return on_cpu if device.type == "cpu" else 1 << 30


def copied_to(device: torch.device, value: Any) -> Any:
    """A tensor, or a dataclass of them, copied to `device`."""
    if isinstance(value, Tensor):
        return value.to(device, copy=True).contiguous()
    if not is_dataclass(value) or isinstance(value, type):
        return value
    return replace(value, **{name: copied_to(device, part) for name, part in vars(value).items()})


def take(tensor: Tensor, rows: Ids) -> Tensor:
    return tensor.index_select(0, to_device(rows, tensor.device))


def mark_work(device: torch.device) -> torch.cuda.Event | None:
    """The point that this thread's queue of work on a GPU has reached."""
    return torch.cuda.current_stream(device).record_event() if device.type == "cuda" else None


def finish_work(device: torch.device) -> None:
    """Wait for this thread's queue of work, so that any other may read what it has made."""
    if device.type != "cpu":
        torch.cuda.current_stream(device).synchronize()


def beside_learning(
    device: torch.device, after: torch.cuda.Event | None
) -> AbstractContextManager[None]:
    """Work in this block waits for the marked work alone, and not for what was queued later."""
    if after is None:
        return nullcontext()
    stream = _prediction_stream(device)
    stream.wait_event(after)
    return torch.cuda.stream(stream)


@cache
def _prediction_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device, priority=-1)
