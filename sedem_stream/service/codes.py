"""The one place where errors become status codes."""

from grpc import StatusCode

from sedem_client.batch import MalformedBatch
from sedem_stream.errors import (
    InvalidInput,
    LimitExceeded,
    NotFound,
    NotReady,
    Stale,
    StemUnavailable,
)
from sedem_stream.runtime.errors import (
    Contested,
    OutOfMemory,
    Overtaken,
    ReadOnly,
    StepFailed,
    Unavailable,
    Unloadable,
)
from sedem_stream.runtime.faults import diagnose
from sedem_stream.service.errors import Forbidden, Unauthenticated
from sedem_stream.store.errors import AlreadyExists, Damaged, NewerFormat, StorageFailure

# gRPC drops a status whose text, once percent-encoded, outgrows 8 KiB.
MAX_DETAILS_LENGTH = 600

_CODES: dict[type, StatusCode] = {
    InvalidInput: StatusCode.INVALID_ARGUMENT,
    MalformedBatch: StatusCode.INVALID_ARGUMENT,
    NotReady: StatusCode.FAILED_PRECONDITION,
    NewerFormat: StatusCode.FAILED_PRECONDITION,
    ReadOnly: StatusCode.FAILED_PRECONDITION,
    Contested: StatusCode.FAILED_PRECONDITION,
    NotFound: StatusCode.NOT_FOUND,
    AlreadyExists: StatusCode.ALREADY_EXISTS,
    LimitExceeded: StatusCode.RESOURCE_EXHAUSTED,
    StorageFailure: StatusCode.RESOURCE_EXHAUSTED,
    OutOfMemory: StatusCode.RESOURCE_EXHAUSTED,
    Damaged: StatusCode.DATA_LOSS,
    Unloadable: StatusCode.DATA_LOSS,
    Overtaken: StatusCode.ABORTED,
    Stale: StatusCode.ABORTED,
    Unavailable: StatusCode.UNAVAILABLE,
    StemUnavailable: StatusCode.UNAVAILABLE,
    Unauthenticated: StatusCode.UNAUTHENTICATED,
    Forbidden: StatusCode.PERMISSION_DENIED,
    StepFailed: StatusCode.INTERNAL,
}


def status_of(error: Exception) -> tuple[StatusCode, str] | None:
    """Return an error's code and text, or None for an unforeseen one, which callers do not see."""
    error = diagnose(error) or error
    for kind in type(error).__mro__:
        if kind in _CODES:
            return _CODES[kind], str(error)[:MAX_DETAILS_LENGTH]
    return None


_HTTP_STATUSES = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.FAILED_PRECONDITION: 409,
    StatusCode.ALREADY_EXISTS: 409,
    StatusCode.ABORTED: 409,
    StatusCode.UNAVAILABLE: 503,
    StatusCode.RESOURCE_EXHAUSTED: 507,
}


def http_status(code: StatusCode, error: Exception) -> int:
    """Return the HTTP status for a gRPC code."""
    # A limit and a full disk share a code. Senders drop what gets a 4xx, and retry the rest.
    return 413 if isinstance(error, LimitExceeded) else _HTTP_STATUSES.get(code, 500)
