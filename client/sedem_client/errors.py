"""The one exception that a call raises."""

from grpc import StatusCode


class SedemError(Exception):
    """A call was refused, or the daemon could not be reached.

    Args:
        code: The `grpc.StatusCode`, which is kept as the attribute `code`.
        message: The cause, which is what `str` returns.
    """

    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self._message = message

    def __str__(self) -> str:
        return self._message


def invalid(message: str) -> SedemError:
    """Make the refusal of something that cannot even be sent."""
    return SedemError(StatusCode.INVALID_ARGUMENT, message)
