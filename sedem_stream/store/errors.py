"""What can go wrong with stored state. Each message is fit to show to the caller."""

from sedem_stream.errors import Refusal


class AlreadyExists(Refusal):
    """The name is taken."""


class StorageFailure(Refusal):
    """The disk is full, or the system would not do what was asked. Nothing is lost."""


class Damaged(Refusal):
    """Stored state is missing, or does not match its checksum."""


class NewerFormat(Refusal):
    """Stored state was written by a later release."""
