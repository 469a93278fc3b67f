"""The storage format, the same in checkpoints, log entries, published snapshots and pickles.

tags.py        the name under which each class and each of its attributes is stored
codec.py       a value as a JSON tree and named tensors, and back. There is no pickle
version_1.py   what format 1 stored, in format 2's terms
version_2/     what format 2 stored, in today's terms
"""

from sedem_stream.store.errors import NewerFormat

VERSION = 3


def check_version(what: str, found: int) -> None:
    """Refuse stored state that a later release wrote. `what` names it in the message."""
    if found > VERSION:
        raise NewerFormat(
            f"{what} has format version {found}, and this release reads up to version "
            f"{VERSION}; upgrade sedem-stream"
        )
