"""A `cached_property` for the immutable parts of a model, which several threads read."""

import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):
        """A cached property that takes no lock, and gives every thread the same object.

        Python 3.11's has one lock for all instances, so one model would hold up another. Here two
        threads may both compute the value, and the first to finish stores it for both.
        """

        def __get__(self, instance: object, owner: type | None = None) -> object:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))
