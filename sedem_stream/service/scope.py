"""Which model a call is about, so that a limited token is held to its own in one place."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from sedem_stream.runtime.hosting.models import DEFAULT
from sedem_stream.service.tokens import Caller

# These show nothing of a model that the token does not cover. Any other call that names no model
# is refused to a limited token, so a new one is closed until it has been thought about.
NAMING_NO_MODEL = frozenset(
    {"ListModels", "Server", "ServerLive", "ServerReady", "ServerMetadata", "ServerReflectionInfo"}
)
# These methods' requests name their model in another field than `model`.
_MODEL_FIELDS = {
    "LearnStream": "batch.model",
    "PredictStream": "batch.model",
    "ModelInfer": "model_name",
    "ModelMetadata": "name",
    "ModelReady": "name",
}


def require_scope(caller: Caller, method: str, model: str | None) -> None:
    """Refuse a call unless its token covers `model`, which is None if the call names none."""
    if model is not None:
        caller.require(model=model or DEFAULT)
    elif method not in NAMING_NO_MODEL:
        caller.require_every_model()
    else:
        caller.require()


def model_reader(method: Any) -> Callable[[Any], str | None]:
    """Return a function that finds the model in a request, given its method's descriptor."""
    if method.name in _MODEL_FIELDS or "model" in method.input_type.fields_by_name:
        return attrgetter(_MODEL_FIELDS.get(method.name, "model"))
    return lambda _: None
