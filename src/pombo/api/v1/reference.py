"""The page at /docs: the OpenAPI document, for people. It has no script and loads nothing."""

import re
from importlib.resources import files

from markupsafe import Markup, escape

from pombo.api.v1.openapi import Json
from pombo.domain.refusal import STATUS


def render(document: Json) -> str:
    from jinja2 import Environment  # Imported late, to save memory until a page is opened.

    groups: dict[str, list[Json]] = {tag["name"]: [] for tag in document["tags"]}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            groups[operation["tags"][0]].append({"path": path, "method": method, **operation})
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(prose=_prose, kind=_kind)
    return environment.from_string((files("pombo.api.v1") / "reference.html").read_text()).render(
        info=document["info"],
        groups=groups,
        shapes=document["components"]["schemas"],
        codes=[{"code": code, "status": status} for code, status in STATUS.items()],
    )


def _prose(text: str) -> Markup:
    return Markup(re.sub("`(.+?)`", r"<code>\1</code>", str(escape(text))))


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
