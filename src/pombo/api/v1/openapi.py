"""The OpenAPI document, made from the same declarations that serve the routes."""

import inspect
import json
import re
from collections.abc import Sequence
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec

from pombo import models
from pombo.api.operation import Operation, Routes
from pombo.api.v1.glossary import explain

Json = dict[str, Any]

_ABOUT = (
    "Publish an event once, and Pombo signs it, sends it to each of the customer's endpoints and "
    "retries. Send your key as `Authorization: Bearer <key>`. Times are RFC 3339, lists are "
    "newest first, and an error is a `Problem` with a stable `code`."
)
_PROBLEM = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
_HEALTH = {
    "application/json": {
        "schema": {
            "type": "object",
            "properties": {"status": {"type": "string"}},
            "required": ["status"],
        }
    }
}


def document(groups: Sequence[Routes]) -> Json:
    operations = [operation for routes in groups for operation in routes]
    used = (kind for o in operations for kind in (o.answer, o.body, o.query) if kind)
    kinds = list(
        dict.fromkeys([*used, models.Problem, models.Refused, models.AccountId, models.Label])
    )
    refs, components = _tidy(
        msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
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
        "info": {"title": "Pombo", "version": version("pombo"), "description": _ABOUT},
        "tags": [*({"name": routes.tag} for routes in groups), {"name": "Monitoring"}],
        "security": [{"key": []}],
        "paths": paths | _probes(),
        "components": {
            "schemas": {name: _for_clients(name, components[name]) for name in sorted(components)},
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _tidy(schemas: object) -> Any:
    """Name `Page[Event]` EventPage, and drop a lookahead that only Python's `$` needs."""
    text = re.sub(r"\bPage(_(\w+)_|\[(\w+)\])", r"\2\3Page", json.dumps(schemas))
    return json.loads(text.replace(r"$(?!\\n)", "$"))


def _for_clients(shape: str, schema: Json) -> Json:
    """Add descriptions to a shape's fields, and rewrite what client generators would misread."""
    for name, field in schema["properties"].items():
        if name not in schema.get("required", ()):
            # Without this, oapi-codegen sends null for an unset field that may be null.
            field["x-omitempty"] = True
        # Defaults go in words, because client generators take a field with one to be required.
        default = field.pop("default", None)
        usual = "" if default in (None, "", {}) else f" Default: `{json.dumps(default)}`."
        if words := (explain(shape, name) + usual).strip():
            field["description"] = words
    return schema


def _responses(statuses: Sequence[int], content: Json | None) -> Json:
    body = {"content": content} if content else {}
    return {str(status): {"description": HTTPStatus(status).phrase, **body} for status in statuses}


def _needs(scope: models.Scope) -> str:
    return f"Needs a key with the scope `{'` or `'.join(dict.fromkeys([scope, 'admin']))}`."


def _describe(operation: Operation, schemas: dict[Any, Json], components: Json) -> Json:
    def content(kind: Any) -> Json | None:
        return {"application/json": {"schema": schemas[kind]}} if kind else None

    refusals = {401, 403, 503, *operation.refusals}
    refusals.update([404] if "{" in operation.path else [])
    refusals.update([413, 415, 422] if operation.body else [422] if operation.query else [])
    summary, _, more = f"{inspect.getdoc(operation.handler)} ".partition(". ")
    streamed = {media_type: {"schema": {"type": "string"}} for media_type in operation.streams}
    described: Json = {
        "operationId": operation.handler.__name__,
        "summary": summary,
        "description": more + _needs(operation.scope),
        "parameters": _parameters(operation, schemas, components),
        "responses": _responses(operation.statuses, streamed or content(operation.answer))
        | _responses(sorted(refusals), _PROBLEM),
    }
    if operation.body:
        described["requestBody"] = {
            "required": bool(components[operation.body.__name__].get("required")),
            "content": content(operation.body),
        }
    return described


def _parameters(operation: Operation, schemas: dict[Any, Json], components: Json) -> list[Json]:
    found: list[tuple[str, str, Json]] = []
    for name in re.findall(r"{(\w+)", operation.path):
        schema = schemas[models.AccountId] if name == "account" else {"type": "string"}
        found.append((name, "path", schema))
    found += [(name, "header", schemas[models.Label]) for name in operation.headers]
    if operation.query:
        for name, schema in components[operation.query.__name__]["properties"].items():
            # A query has no null: a parameter is there or it is not.
            options = [each for each in schema.get("anyOf", [schema]) if each != {"type": "null"}]
            found.append((name, "query", options[0]))
    return [
        {"name": name, "in": place, "required": place == "path", "schema": schema}
        | ({"description": words} if (words := explain("", name.lower().replace("-", "_"))) else {})
        for name, place, schema in found
    ]


def _probes() -> Json:
    def get(name: str, summary: str, content: Json, refusals: Sequence[int], **more: Any) -> Json:
        responses = _responses([200], content) | _responses(refusals, _PROBLEM)
        named = {"operationId": name, "summary": summary, "tags": ["Monitoring"]}
        return {"get": {**named, "responses": responses, **more}}

    public: Json = {"security": [], "description": "Needs no key."}
    text = {"text/plain": {"schema": {"type": "string"}}}
    return {
        "/healthz": get("get_health", "Ask whether the process is up", _HEALTH, [], **public),
        "/readyz": get("get_readiness", "Ask whether it can take work", _HEALTH, [503], **public),
        "/metrics": get(
            "get_metrics",
            "Scrape for Prometheus",
            text,
            [401, 403, 503],
            description=_needs("read"),
        ),
    }
