"""Telling the machine's faults, such as a lack of memory, from the daemon's own bugs."""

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

# Only torch's CUDA allocator has an exception class for this. The others raise a plain
# RuntimeError.
_NO_MEMORY = re.compile("can't allocate memory|out of memory|ALLOC_FAILED|bad_alloc")


def diagnose(error: Exception) -> Refusal | None:
    """Return the refusal that explains an error, or None for a bug. Exit if the GPU has failed."""
    if isinstance(error, Refusal):
        return error
    cause = gpu_failure() if isinstance(error, RuntimeError) else None
    if cause:
        log.critical("exiting, since the GPU has failed", cause=cause)
        # Only a new process gets the GPU back. Saving needs it, and the log holds every write.
        os._exit(1)
    if _is_out_of_memory(error):
        return OutOfMemory("the daemon ran out of memory; the model is as it was")
    if isinstance(error, OSError) and error.errno:
        return storage_failure(error)
    return None


def reported(error: Exception, event: str, model: str, bug: str) -> Refusal:
    """Log a model's failure as `event`, and return the refusal for its caller.

    `bug` is the message if the error is a bug. Its `{}` is filled with the error's class.
    """
    cause = diagnose(error)
    is_expected = cause is error
    exc_info = False if is_expected else error
    log.error(event, model=model, cause=str(cause or error), exc_info=exc_info)
    if cause is None:
        return StepFailed(bug.format(type(error).__name__))
    # This is a copy, since the error's traceback keeps alive whatever was in use.
    return type(cause)(str(cause))


def _is_out_of_memory(error: Exception) -> bool:
    return (
        isinstance(error, MemoryError | torch.OutOfMemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or (isinstance(error, RuntimeError) and bool(_NO_MEMORY.search(str(error))))
    )
