"""Refusals that come from a running daemon's state, not from the request."""

from sedem_stream.errors import InvalidInput, NotReady, Refusal, StemUnavailable
from sedem_stream.store.errors import Damaged

NO_HISTORY = (
    "the model keeps no history of its samples; `sedem model history NAME 2GiB`, or set_history, "
    "keeps one from then on"
)
HISTORY_CLOSING = (
    "the history is being turned off, once its last rebuild has run; try again after that"
)


class Unavailable(Refusal):
    """The daemon is stopping, or the model is flooded. The same request may succeed later."""


class StepFailed(Refusal):
    """The learner raised, and the model was put back as it was."""


class OutOfMemory(StepFailed):
    """The step needed more memory than there is."""


class Unloadable(Refusal):
    """The model's stored state is damaged."""


class ReadOnly(Refusal):
    """The call is for a model's writer, and this is a replica."""


class Overtaken(Refusal):
    """The write does not begin where the model has got to in an external log or a file."""


class Contested(Refusal):
    """The URL holds what another writer published, or a later state of this one."""


def not_loaded(what: str, cause: Refusal) -> Refusal:
    """Return the refusal for the calls of a model that could not be loaded.

    Only damage is reported as lost data.
    """
    message = f"{what}: {cause}"
    if isinstance(cause, Damaged):
        return Unloadable(message)
    if isinstance(cause, StemUnavailable):
        return Unavailable(message)
    if isinstance(cause, InvalidInput):  # A missing stem, for example, is not the caller's fault.
        return NotReady(message)
    return type(cause)(message)
