"""The ids that a history makes up for samples that come with none, such as `auto:17`."""

import re

AUTOMATIC_ID_PREFIX = "auto:"
# Up to 18 digits, so that the number fits into one of SQLite's integers.
_AUTOMATIC_ID = re.compile(rf"{AUTOMATIC_ID_PREFIX}(0|[1-9][0-9]{{0,17}})")


def automatic_id(number: int) -> str:
    return f"{AUTOMATIC_ID_PREFIX}{number}"


def automatic_number(id_: str) -> int | None:
    """Return the sample number in an automatic id, or None for any other id."""
    match = _AUTOMATIC_ID.fullmatch(id_)
    return int(match[1]) if match else None
