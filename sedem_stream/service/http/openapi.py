"""The OpenAPI document, made from the routes and their shapes."""

import re
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from sedem_stream.runtime.limits import MAX_ID_LENGTH
from sedem_stream.service.http.routing import JSON_LINES, Body, Rights, Route
from sedem_stream.service.http.shapes.base import Name, Shape
from sedem_stream.service.http.shapes.files import ProgressLine
from sedem_stream.service.http.shapes.results import Error

Document = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_FILE = {"type": "string", "format": "binary"}
_FILE_CONTENT = {"application/octet-stream": {"schema": _FILE}}
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Name this write with any text, such as a UUID. It is then applied only once.",
    "schema": {"type": "string", "minLength": 1, "maxLength": MAX_ID_LENGTH},
}


def document(routes: list[Route]) -> Document:
    types = [Error, Name]
    types += [route.reply for route in routes if route.reply is not bytes]
    types += [route.request for route in routes if route.verb == "POST"]
    references, definitions = TypeAdapter.json_schemas(
        [(type_, "validation", TypeAdapter(type_)) for type_ in types], ref_template=_REFERENCE
    )
    schemas = {type_: schema for (type_, _), schema in references.items()}
    paths: dict[str, Document] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.verb.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "sedem-stream",
            "version": version("sedem-stream"),
            "summary": "Classifiers that learn from a labelled stream and answer while they learn.",
        },
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schemas: dict[Any, Document]) -> Document:
    version_suffix = "OfVersion" if "/versions/" in route.path else ""
    success = {"description": "The call succeeded.", "content": _reply_content(route, schemas)}
    refusal = {"description": "The call failed.", "content": _json_content(schemas[Error])}
    operation: Document = {
        "operationId": route.method + version_suffix,
        "summary": route.handler.__doc__,
        "parameters": _parameters(route, schemas),
        # The empty alternative is for a daemon that has no tokens.
        "security": [] if route.rights is Rights.NONE else [{"token": []}, {}],
        "responses": {"200": success, "default": refusal},
    }
    if route.body is not Body.NONE:
        operation["requestBody"] = {"required": True, "content": _request_content(route, schemas)}
    return operation


def _parameters(route: Route, schemas: dict[Any, Document]) -> list[Document]:
    parameters: list[Document] = [
        {"name": name, "in": "path", "required": True, "schema": schemas[Name]}
        for name in re.findall(r"{(\w+)}", route.path)
    ]
    is_write = route.verb != "GET" and route.rights is Rights.FULL
    # An uploaded file needs no key, since only its new rows are learned.
    if is_write and route.body is not Body.FORM:
        parameters.append(_IDEMPOTENCY_KEY)
    if route.body is Body.NONE:
        for name, schema in _flat_schema(route.request)["properties"].items():
            parameters.append({"name": name, "in": "query", "schema": schema})
    return parameters


def _request_content(route: Route, schemas: dict[Any, Document]) -> Document:
    if route.body is Body.FILE:
        return _FILE_CONTENT
    if route.body is Body.FORM:
        return {"multipart/form-data": {"schema": _flat_schema(route.request)}}
    content = _json_content(schemas[route.request])
    if route.body is Body.JSON_OR_FORM:
        form = _flat_schema(route.request)
        form["properties"]["inputs"] = {"type": "array", "items": _FILE}
        content["multipart/form-data"] = {"schema": form}
    return content


def _reply_content(route: Route, schemas: dict[Any, Document]) -> Document:
    if route.reply is bytes:
        return _FILE_CONTENT
    if route.reply is ProgressLine:
        return {JSON_LINES: {"x-line-schema": schemas[ProgressLine]}}
    return _json_content(schemas[route.reply])


def _json_content(schema: Document) -> Document:
    return {"application/json": {"schema": schema}}


def _flat_schema(shape: type[Shape]) -> Document:
    """Return a shape's schema for a query string or a form, which has no null and no nesting."""
    schema = shape.model_json_schema()
    schema.pop("$defs", None)
    schema["properties"].pop("origin", None)
    for field in schema["properties"].values():
        if "default" in field and field["default"] is None:
            del field["default"]
            type_other_than_null = field.pop("anyOf")[0]
            field.update(type_other_than_null)
    return schema
