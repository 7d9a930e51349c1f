"""The page at /docs: the OpenAPI document, for people. It has no script and loads nothing."""

import json
import re
import shlex
from importlib.resources import files
from urllib.parse import urlencode

from markupsafe import Markup, escape

from pombo.api.v1.openapi import Json


def render(document: Json) -> str:
    from jinja2 import Environment  # Imported late, to save memory until a page is opened.

    groups: dict[str, list[Json]] = {tag["name"]: [] for tag in document["tags"]}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            groups[operation["tags"][0]].append({"path": path, "method": method, **operation})
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(prose=_prose, kind=_kind, curl=_curl, shown=_shown)
    return environment.from_string((files("pombo.api.v1") / "reference.html").read_text()).render(
        info=document["info"],
        groups=groups,
        shapes=document["components"]["schemas"],
        about_keys=document["components"]["securitySchemes"]["key"]["description"],
        operations={each["operationId"]: each for group in groups.values() for each in group},
    )


def _prose(text: str) -> Markup:
    return Markup(re.sub("`(.+?)`", r"<code>\1</code>", str(escape(text))))


def _curl(operation: Json) -> str:
    """The operation's example, as a command."""
    path, query = operation["path"], {}
    for each in operation.get("parameters", ()):
        if each["in"] == "path":
            path = path.replace(f"{{{each['name']}}}", str(each["example"]))
        elif each["required"]:
            query[each["name"]] = each["example"]
    method = "" if operation["method"] == "get" else f"-X {operation['method'].upper()} "
    lines = [f'curl {method}"$POMBO_URL{path}{"?" if query else ""}{urlencode(query)}"']
    for scheme in operation.get("security", [{"key": []}]):
        variable = "POMBO_API_KEY" if "key" in scheme else "POMBO_PULL_TOKEN"
        lines.append(f'-H "Authorization: Bearer ${variable}"')
    if body := operation.get("requestBody"):
        example = json.dumps(body["content"]["application/json"]["example"])
        lines += ['-H "Content-Type: application/json"', f"-d {shlex.quote(example)}"]
    return " \\\n  ".join(lines)


def _shown(example: object) -> str:
    return example if isinstance(example, str) else json.dumps(example, indent=2)


def _kind(schema: Json) -> Markup:
    """A schema in a few words, linked to the shapes that it names."""
    match schema:
        case {"$ref": reference}:
            return Markup('<a href="#{0}">{0}</a>').format(reference.rpartition("/")[2])
        case {"anyOf": options}:
            return Markup(" | ").join(map(_kind, options))
        case {"enum": values}:
            return Markup(" | ").join(f'"{value}"' for value in values)
        case {"items": items}:
            return Markup("list[{}]").format(_kind(items))
        case {"additionalProperties": dict(values)}:
            return Markup("map[string, {}]").format(_kind(values))
    return escape(schema.get("format") or schema.get("type", "any JSON"))
