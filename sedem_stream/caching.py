"""What is derived from a model's immutable parts, once, by whichever thread first asks."""

import functools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

Source = TypeVar("Source")
Derived = TypeVar("Derived")

if TYPE_CHECKING:
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):
        """Python 3.11's has one lock for all instances, so one model would hold up another.

        Later ones let two threads keep different values, and kernels hold addresses into those.
        """

        def __get__(self, instance: object, owner: type | None = None) -> object:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))


def cached_by_identity(derive: Callable[[Source], Derived]) -> Callable[[Source], Derived]:
    """Keep what is derived from a part of a model for as long as snapshots share that part."""
    kept: dict[int, Derived] = {}

    def derived(source: Source) -> Derived:
        if (key := id(source)) not in kept:
            kept.setdefault(key, derive(source))
            # Not at exit, when a kernel on another thread may still be reading it.
            weakref.finalize(source, kept.pop, key, None).atexit = False
        return kept[key]

    return derived
