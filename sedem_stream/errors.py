"""The errors with which a model refuses a request. Each message is fit to show to the caller."""


class Refusal(Exception):
    """The base class of these errors. The request was refused before it changed anything."""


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
    """Another write has changed what the request concerns, since its caller last read it."""
