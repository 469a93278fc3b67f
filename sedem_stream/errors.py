"""What a model refuses, and why. Each message is fit to show to the caller."""


class Refusal(Exception):
    """A request that was turned down before it changed anything."""


class InvalidInput(Refusal, ValueError):
    """The samples, labels or settings are malformed, or do not fit the model."""


class StemUnavailable(InvalidInput):
    """A pretrained stem cannot be downloaded now. The same request may succeed later."""


class NotReady(Refusal):
    """The model has no label to answer with."""


class NotFound(Refusal, LookupError):
    """Something that the request names does not exist."""


class LimitExceeded(Refusal):
    """The request is well formed, but past a documented limit."""


class Stale(Refusal):
    """Another write has changed what the request concerns, since its caller looked."""
