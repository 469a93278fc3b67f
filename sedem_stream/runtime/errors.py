"""Refusals that come from a running daemon's state, not from the request."""

from sedem_stream.errors import Refusal


class Unavailable(Refusal):
    """The daemon is stopping, or the model is flooded. The same request may succeed later."""


class StepFailed(Refusal):
    """The learner raised, and the model was put back as it was."""


class OutOfMemory(StepFailed):
    """The step needed more memory than there is."""


class Unloadable(Refusal):
    """The model's stored state could not be opened."""


class ReadOnly(Refusal):
    """The call is for a model's writer, and this is a replica."""


class Contested(Refusal):
    """Another writer publishes at the URL."""
