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
from pombo.api.operation import Grant, Operation, Routes
from pombo.api.v1 import examples
from pombo.api.v1.error_codes import CODES
from pombo.api.v1.glossary import explain
from pombo.domain.refusal import STATUS

Json = dict[str, Any]

_ABOUT = (
    "Publish an event once, and Pombo signs it, sends it to each of the customer's endpoints and "
    "retries. Each customer is an account, which must exist before you publish to it. Times are "
    "RFC 3339, lists are newest first, and an error is a `Problem` with a stable `code`."
)
_ABOUT_KEYS = (
    "Send the key as `Authorization: Bearer <key>`. The admin key is the server's `POMBO_API_KEY`. "
    "If that is not set, the first start makes one, and saves it as the file `api_key` in the data "
    "directory. `POST /v1/keys` makes keys that can do less."
)
_PROBLEM = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}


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
    components["Problem"]["properties"]["code"]["x-codes"] = {
        code: {"status": status, "description": CODES.get(code)} for code, status in STATUS.items()
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Pombo", "version": version("pombo"), "description": _ABOUT},
        "tags": [*({"name": routes.tag} for routes in groups), {"name": "Monitoring"}],
        "security": [{"key": []}],
        "paths": paths | _probes(),
        "components": {
            "schemas": {name: _for_clients(name, components[name]) for name in sorted(components)},
            "securitySchemes": {
                "key": {"type": "http", "scheme": "bearer", "description": _ABOUT_KEYS},
                "token": {"type": "http", "scheme": "bearer", "description": _needs("pull")},
            },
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


def _needs(scope: Grant) -> str:
    if scope == "pull":
        return "Needs a token of a pull endpoint, in place of a key."
    return f"Needs a key with the scope `{'` or `'.join(dict.fromkeys([scope, 'admin']))}`."


def _describe(operation: Operation, schemas: dict[Any, Json], components: Json) -> Json:
    def content(kind: Any, example: Any = None) -> Json | None:
        if not kind:
            return None
        example = example or examples.build(schemas[kind], components)
        return {"application/json": {"schema": schemas[kind], "example": example}}

    refusals = {401, 403, 503, *operation.refusals}
    refusals.update([404] if "{" in operation.path else [])
    refusals.update([413, 415, 422] if operation.body else [422] if operation.query else [])
    summary, _, more = f"{inspect.getdoc(operation.handler)} ".partition(". ")
    streamed = {media_type: _text(media_type) for media_type in operation.streams}
    described: Json = {
        "operationId": operation.handler.__name__,
        "summary": summary,
        "description": more + _needs(operation.scope),
        "parameters": _parameters(operation, schemas, components),
        "responses": _responses(operation.statuses, streamed or content(operation.answer))
        | _responses(sorted(refusals), _PROBLEM),
    }
    if operation.scope == "pull":
        described["security"] = [{"token": []}]
    if operation.body:
        described["requestBody"] = {
            "required": bool(components[operation.body.__name__].get("required")),
            "content": content(operation.body, examples.REQUESTS.get(operation.body.__name__)),
        }
    return described


def _parameters(operation: Operation, schemas: dict[Any, Json], components: Json) -> list[Json]:
    found: list[Json] = []

    def add(name: str, place: str, schema: Json, owner: str, required: bool) -> None:
        words = explain(owner, name.lower().replace("-", "_"))
        found.append({"name": name, "in": place, "required": required, "schema": schema})
        found[-1]["description"] = words
        if required:
            found[-1]["example"] = examples.value_of(owner, name)

    for before, name in re.findall(r"([\w-]+)/{(\w+)", operation.path):
        schema = schemas[models.AccountId] if name == "account" else {"type": "string"}
        add(name, "path", schema, before, required=True)
    for name in operation.headers:
        add(name, "header", schemas[models.Label], "", required=False)
    if operation.query:
        query = components[operation.query.__name__]
        for name, schema in query["properties"].items():
            # A query has no null: a parameter is there or it is not.
            options = [each for each in schema.get("anyOf", [schema]) if each != {"type": "null"}]
            add(name, "query", options[0], "Query", name in query.get("required", ()))
    return found


def _text(media_type: str) -> Json:
    return {"schema": {"type": "string"}, "example": examples.TEXTS.get(media_type)}


def _health(status: str) -> Json:
    field = {"type": "string", "description": f"Always `{status}`."}
    schema = {"type": "object", "properties": {"status": field}, "required": ["status"]}
    return {"application/json": {"schema": schema, "example": {"status": status}}}


def _probes() -> Json:
    def get(name: str, summary: str, content: Json, refusals: Sequence[int], **more: Any) -> Json:
        responses = _responses([200], content) | _responses(refusals, _PROBLEM)
        named = {"operationId": name, "summary": summary, "tags": ["Monitoring"]}
        return {"get": {**named, "responses": responses, **more}}

    public: Json = {"security": [], "description": "Needs no key."}
    text = {"text/plain": _text("text/plain")}
    return {
        "/healthz": get("get_health", "Ask whether the process is up", _health("ok"), [], **public),
        "/readyz": get(
            "get_readiness", "Ask whether it can take work", _health("ready"), [503], **public
        ),
        "/metrics": get(
            "get_metrics",
            "Scrape for Prometheus",
            text,
            [401, 403, 503],
            description=_needs("read"),
        ),
    }
