"""Tells the machine's faults from the daemon's own, wherever an error is caught."""

import errno
import os
import re

import structlog
import torch

from sedem_stream.device import gpu_failure
from sedem_stream.errors import Refusal
from sedem_stream.runtime.errors import OutOfMemory, StepFailed
from sedem_stream.store.files import storage_failure

log = structlog.get_logger()

# Only torch's CUDA allocator has a class for it. The rest raise a plain RuntimeError.
_NO_MEMORY = re.compile("can't allocate memory|out of memory|ALLOC_FAILED|bad_alloc")


def diagnose(error: Exception) -> Refusal | None:
    """The error in words fit for a caller, or None for a bug. Exits if the GPU has died."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, RuntimeError) and (cause := gpu_failure()):
        log.critical("exiting, since the GPU has failed", cause=cause)
        # Only a new process gets the GPU back. Saving needs it, and the log holds every write.
        os._exit(1)
    if _is_out_of_memory(error):
        return OutOfMemory("the daemon ran out of memory; the model is as it was")
    if isinstance(error, OSError) and error.errno:
        return storage_failure(error)
    return None


def reported(error: Exception, event: str, model: str, bug: str) -> Refusal:
    """Log a model's failure, and put it in words for a caller. `bug` has a place for its class."""
    cause = diagnose(error)
    log.error(event, model=model, cause=str(cause or error), exc_info=cause is not error and error)
    # A copy, since the error's traceback holds whatever was in use.
    return type(cause)(str(cause)) if cause else StepFailed(bug.format(type(error).__name__))


def _is_out_of_memory(error: Exception) -> bool:
    return (
        isinstance(error, MemoryError | torch.OutOfMemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or (isinstance(error, RuntimeError) and bool(_NO_MEMORY.search(str(error))))
    )
