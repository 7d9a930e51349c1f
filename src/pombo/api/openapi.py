"""The OpenAPI document, made from the same declarations that serve the routes."""

import inspect
import re
from collections.abc import Sequence
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec

from pombo import models
from pombo.api.operation import Operation, Routes

Json = dict[str, Any]

_ALWAYS = (401, 403, 404, 422, 503)


def document(groups: Sequence[Routes]) -> Json:
    operations = [operation for routes in groups for operation in routes]
    used = (kind for o in operations for kind in (o.answer, o.body, o.query) if kind)
    kinds = list(
        dict.fromkeys([*used, models.Problem, models.Refused, models.AccountId, models.Label])
    )
    refs, components = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip(kinds, refs, strict=True))

    paths: dict[str, Json] = {}
    for routes in groups:
        for operation in routes:
            described = _describe(operation, schemas, components) | {"tags": [routes.tag]}
            path = operation.path.replace(":path", "")
            paths.setdefault(path, {})[operation.method.lower()] = described
    for query in {operation.query for operation in operations if operation.query}:
        del components[query.__name__]  # They were turned into parameters.
    return {
        "openapi": "3.1.0",
        "info": {"title": "Pombo", "version": version("pombo")},
        "tags": [{"name": routes.tag} for routes in groups],
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(operation: Operation, schemas: dict[Any, Json], components: Json) -> Json:
    def responses(statuses: Sequence[int], kind: Any, media_type: str) -> Json:
        content = {"content": {media_type: {"schema": schemas[kind]}}} if kind else {}
        return {str(s): {"description": HTTPStatus(s).phrase, **content} for s in statuses}

    refusals = sorted({*_ALWAYS, *operation.refusals, *([413] if operation.body else [])})
    scopes = " or ".join(dict.fromkeys([operation.scope, "admin"]))
    described: Json = {
        "operationId": operation.handler.__name__,
        "summary": inspect.getdoc(operation.handler),
        "description": f"Needs a key with the scope {scopes}.",
        "parameters": _parameters(operation, schemas, components),
        "responses": responses(operation.statuses, operation.answer, "application/json")
        | responses(refusals, models.Problem, "application/problem+json"),
    }
    if operation.body:
        described["requestBody"] = {
            "required": bool(components[operation.body.__name__].get("required")),
            "content": {"application/json": {"schema": schemas[operation.body]}},
        }
    return described


def _parameters(operation: Operation, schemas: dict[Any, Json], components: Json) -> list[Json]:
    parameters: list[Json] = []
    for name in re.findall(r"{(\w+)", operation.path):
        schema = schemas[models.AccountId] if name == "account" else {"type": "string"}
        parameters.append({"name": name, "in": "path", "required": True, "schema": schema})
    for name in operation.headers:
        parameters.append({"name": name, "in": "header", "schema": schemas[models.Label]})
    if operation.query:
        for name, schema in components[operation.query.__name__]["properties"].items():
            # A query has no null: a parameter is there or it is not.
            options = [each for each in schema.get("anyOf", [schema]) if each != {"type": "null"}]
            parameters.append({"name": name, "in": "query", "schema": options[0]})
    return parameters
