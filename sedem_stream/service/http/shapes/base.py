"""The base class of all shapes, and the types of fields that many of them have."""

from collections.abc import Iterable
from typing import Annotated, Any, Self, TypeVar, get_origin

from pydantic import BaseModel, ConfigDict, FailFast, Field, PlainValidator, ValidationError

from sedem_client import results, targets
from sedem_client.values import as_label, as_target
from sedem_stream.errors import InvalidInput
from sedem_stream.runtime.limits import MAX_ID_LENGTH, MAX_SOURCE_LENGTH
from sedem_stream.store.files import NAME_PATTERN

T = TypeVar("T")


def documented(**keywords: Any) -> Any:
    """Put JSON Schema keywords in the document without enforcing them here.

    The core enforces these rules, so that HTTP and gRPC refuse with the same words and code.
    """
    return Field(json_schema_extra=keywords)


# Validation stops at a list's first bad item, so a long list cannot make a long list of errors.
Many = Annotated[list[T], FailFast()]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Label = Annotated[results.Label, PlainValidator(as_label, json_schema_input_type=results.Label)]
LabelOrLabels = Annotated[
    targets.Target,
    PlainValidator(as_target, json_schema_input_type=results.Label | list[results.Label]),
]
Id = Annotated[str, documented(minLength=1, maxLength=MAX_ID_LENGTH)]
Name = Annotated[str, documented(pattern=f"^{NAME_PATTERN.pattern}$")]
SourceName = Annotated[str, documented(maxLength=MAX_SOURCE_LENGTH)]
Share = Annotated[float, documented(exclusiveMinimum=0, exclusiveMaximum=1)]


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)

    @classmethod
    def from_json(cls, body: Any) -> Self:
        """Validate a parsed JSON body. A field that is null counts as left out."""
        if not isinstance(body, dict):
            raise InvalidInput("the body must be a JSON object")
        cls._require_known(body)
        given = {name: value for name, value in body.items() if value is not None}
        return cls._validate(given, strict=True)

    @classmethod
    def from_pairs(cls, pairs: Iterable[tuple[str, Any]]) -> Self:
        """Validate a query string or a form, in which a list is a name that is repeated."""
        values: dict[str, Any] = {}
        for name, value in pairs:
            cls._require_known([name])
            if get_origin(cls.model_fields[name].annotation) is list:
                values.setdefault(name, []).append(value)
            elif name in values:
                raise InvalidInput(f"{name} is given twice")
            else:
                values[name] = value
        return cls._validate(values, strict=False)

    @classmethod
    def _require_known(cls, names: Iterable[str]) -> None:
        if cls.model_config["extra"] != "forbid":
            return
        known = cls.model_fields
        for name in names:
            if name not in known:
                listed = ", ".join(known) or "none"
                raise InvalidInput(f"there is no field {name[:80]!r}; this call takes: {listed}")

    @classmethod
    def _validate(cls, values: dict[str, Any], *, strict: bool) -> Self:
        try:
            return cls.model_validate(values, strict=strict)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            cause = first["msg"].removeprefix("Value error, ")
            cause = cause[:1].lower() + cause[1:]
            raise InvalidInput(f"{_field_path(first['loc'])}: {cause}") from None


class Nothing(Shape):
    """An object with no fields."""


def _field_path(location: tuple[int | str, ...]) -> str:
    """Write one of pydantic's locations as a caller would, such as `origin.spans[0].start`."""
    parts = [f"[{part}]" if isinstance(part, int) else f".{part}" for part in location]
    return "".join(parts).removeprefix(".")
