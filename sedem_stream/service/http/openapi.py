"""The OpenAPI document, made from the routes and their shapes."""

import re
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from sedem_stream.runtime.limits import MAX_ID_LENGTH
from sedem_stream.service.http import shapes
from sedem_stream.service.http.route import JSON_LINES, Body, Rights, Route

Document = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_FILE = {"type": "string", "format": "binary"}
_AS_FILE = {"application/octet-stream": {"schema": _FILE}}
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Any text that names this write, such as a UUID. It is applied only once.",
    "schema": {"type": "string", "minLength": 1, "maxLength": MAX_ID_LENGTH},
}


def document(routes: list[Route]) -> Document:
    kinds = [shapes.Error, shapes.Name]
    kinds += [each.reply for each in routes if each.reply is not bytes]
    kinds += [each.request for each in routes if each.verb == "POST"]
    found, definitions = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in kinds], ref_template=_REFERENCE
    )
    schemas = {kind: schema for (kind, _), schema in found.items()}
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
    def as_json(kind: Any) -> Document:
        return {"application/json": {"schema": schemas[kind]}}

    parameters = [
        {"name": name, "in": "path", "required": True, "schema": schemas[shapes.Name]}
        for name in re.findall(r"{(\w+)}", route.path)
    ]
    if route.verb != "GET" and route.rights is Rights.FULL and route.body is not Body.FORM:
        parameters.append(_KEY)
    reply = _AS_FILE if route.reply is bytes else as_json(route.reply)
    if route.reply is shapes.Progress:
        reply = {JSON_LINES: {"x-line-schema": schemas[route.reply]}}
    operation: Document = {
        "operationId": route.method + ("OfVersion" if "/versions/" in route.path else ""),
        "summary": route.handler.__doc__,
        "parameters": parameters,
        # A daemon without tokens asks for none.
        "security": [] if route.rights is Rights.NONE else [{"token": []}, {}],
        "responses": {
            "200": {"description": "Done.", "content": reply},
            "default": {"description": "Refused.", "content": as_json(shapes.Error)},
        },
    }
    if route.body is Body.NONE:
        fields = _as_text(route.request)["properties"].items()
        parameters += [{"name": name, "in": "query", "schema": each} for name, each in fields]
    elif route.body is Body.FORM:
        form = {"multipart/form-data": {"schema": _as_text(route.request)}}
        operation["requestBody"] = {"required": True, "content": form}
    else:
        content = _AS_FILE if route.body is Body.FILE else as_json(route.request)
        if route.body is Body.JSON_OR_FORM:
            photos = _as_text(route.request)
            photos["properties"]["inputs"] = {"type": "array", "items": _FILE}
            content |= {"multipart/form-data": {"schema": photos}}
        operation["requestBody"] = {"required": True, "content": content}
    return operation


def _as_text(shape: type[shapes.Shape]) -> Document:
    """As a query string or a form has it: with no null, and nothing nested."""
    schema = shape.model_json_schema()
    schema.pop("$defs", None)
    schema["properties"].pop("origin", None)
    for each in schema["properties"].values():
        if each.get("default", ...) is None:
            del each["default"]
            each |= each.pop("anyOf")[0]
    return schema
