"""Sharing documentation between a blocking class and its asyncio twin."""

from collections.abc import Callable
from typing import TypeVar

Twin = TypeVar("Twin", bound=type)


def documented_like(original: type) -> Callable[[Twin], Twin]:
    """Give each public method of a class the docstring of its namesake in `original`.

    The examples are left out, since they do not await.
    """

    def document(twin: Twin) -> Twin:
        for name, method in vars(twin).items():
            if not name.startswith("_"):
                docstring = getattr(original, name).__doc__ or ""
                method.__doc__ = docstring.partition("Example:")[0]
        return twin

    return document
