"""Short forms of users' names and cells, for the readers' notes and refusals."""

from collections.abc import Iterable

SHOWN_CHARACTERS = 40
SHOWN_NAMES = 8


def listing(names: Iterable[object]) -> str:
    """Join names with commas, leaving out the middle of a long list."""
    texts = [str(name)[:SHOWN_CHARACTERS] for name in names]
    if len(texts) > SHOWN_NAMES:
        texts = [*texts[: SHOWN_NAMES - 2], "...", texts[-1]]
    return ", ".join(texts)


def brief(cell: object) -> str:
    """Return a cell's repr, cut short if it is long."""
    text = repr(cell)
    if len(text) <= SHOWN_CHARACTERS:
        return text
    return f"{text[: SHOWN_CHARACTERS - 3]}..."
