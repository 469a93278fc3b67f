"""Labels and their descriptions, as the samples that teach them to a text model."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from sedem_client.batch import MalformedBatch
from sedem_client.results import Label
from sedem_client.values import as_label

Descriptions = Mapping[Any, str | None] | Iterable[Label]

# An id has room for 256 characters, so a longer label than this is hashed.
_MAX_NAME_LENGTH = 200
_BETWEEN_WORDS = re.compile(r"[\s_./:-]+|(?<=[a-z])(?=[A-Z])")


def as_descriptions(given: Descriptions) -> list[tuple[Label, str]]:
    """Pair each label with its description, from a dict of both or a list of labels."""
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise MalformedBatch("give a dict of labels and their descriptions, or a list of labels")
    by_label = given if isinstance(given, Mapping) else {as_label(name): "" for name in given}
    for name, description in by_label.items():
        if not isinstance(description, str | None):
            kind = type(description).__name__
            raise MalformedBatch(f"the description of {name!r} is a {kind}; give a string")
    return [(as_label(name), description or "") for name, description in by_label.items()]


def words_of(label: Label) -> str:
    """Put spaces between the words of a label such as `card_lost` or `cardLost`."""
    return _BETWEEN_WORDS.sub(" ", str(label)).strip() or str(label)


def description_text(label: Label, description: str) -> str:
    """Write the text that is learned for a label.

    >>> description_text("card_lost", ""), description_text("billing", "Charges and refunds")
    ('card lost', 'billing: Charges and refunds')
    """
    words = words_of(label)
    return f"{words}: {description}" if description else words


def description_id(label: Label) -> str:
    """Return the id of a label's description, by which a new one replaces the last."""
    name = str(label)
    if len(name) > _MAX_NAME_LENGTH:
        name = hashlib.sha256(name.encode(errors="replace")).hexdigest()
    return f"label:{name}"
