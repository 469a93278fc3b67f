"""The refusals that only the service raises."""

from sedem_stream.errors import Refusal


class Unauthenticated(Refusal):
    """The call carries no token that the daemon knows."""


class Forbidden(Refusal):
    """The call needs more rights than its token has."""


class CannotStart(Refusal):
    """The daemon's options, or the machine, do not let it start."""
