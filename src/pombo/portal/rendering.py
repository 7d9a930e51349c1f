"""The Jinja environment for each language, and the filters that templates use."""

import html
import re
from datetime import datetime
from functools import cache, partial
from hashlib import sha256
from io import BytesIO
from pathlib import Path

import msgspec
from babel import Locale, numbers, units
from babel.dates import format_datetime
from babel.messages import mofile, pofile
from babel.support import NullTranslations, Translations
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from pombo import models
from pombo.domain import causes
from pombo.domain.times import parse_duration, to_datetime
from pombo.portal import charts, languages
from pombo.portal.assets import STATIC

_HERE = Path(__file__).parent
_UNITS = {"day": 86_400_000, "hour": 3_600_000, "minute": 60_000, "second": 1000, "millisecond": 1}
# A longer body is shown unformatted, because formatting it would hold up the node's other work.
_MAX_LAID_OUT_CHARS = 16_384
# So is one with more objects and arrays: indentation grows with the square of their depth.
_MAX_CONTAINERS = 400
_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*")(:?)|[^\s\[\]{},"]+')


@cache
def environment(tag: models.Locale) -> Environment:
    locale = Locale.parse(tag, sep="-")
    env = Environment(
        loader=FileSystemLoader([_HERE / "templates", _HERE / "samples"]),
        extensions=["jinja2.ext.i18n"],
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    catalogue = translations(tag)
    env.install_gettext_translations(catalogue, newstyle=True)  # type: ignore[attr-defined]
    version = sha256(b"".join(map(Path.read_bytes, sorted(STATIC.iterdir())))).hexdigest()[:8]
    env.globals.update(languages=languages.NAMES, bars=charts.bars, assets_version=version)
    env.globals.update(max_remaining=models.MAX_REMAINING)
    env.filters.update(
        number=partial(numbers.format_decimal, locale=locale),
        percent=partial(_percent, locale),
        duration=partial(_duration, locale),
        time=partial(_time, locale),
        cause=partial(_cause, catalogue),
        datetime=to_datetime,
        json=_json,
    )
    return env


def translations(tag: models.Locale) -> NullTranslations:
    """Compile a language's catalogue in memory, so that the package needs no build step."""
    if tag == "en":
        return NullTranslations()
    compiled = BytesIO()
    with (_HERE / "locales" / f"{tag}.po").open("rb") as source:
        mofile.write_mo(compiled, pofile.read_po(source))
    return Translations(BytesIO(compiled.getvalue()))


def _cause(catalogue: NullTranslations, attempt: models.Attempt) -> str | None:
    sentence = causes.SENTENCES.get(attempt.cause_code or "")
    if sentence is None:
        return attempt.cause
    return catalogue.gettext(sentence).format(detail=attempt.cause_detail)


def _percent(locale: Locale, part: int, whole: int) -> str:
    """Rounded down, so that 100% means that nothing failed."""
    return numbers.format_percent(part * 1000 // whole / 1000, "0.#%", locale) if whole else "–"


def _duration(locale: Locale, length: str | int) -> str:
    """Put a length of time into words. It is given in seconds, or as text such as "2h36m"."""
    left_ms = parse_duration(length) // 1000 if isinstance(length, str) else length * 1000
    parts = []
    for unit, unit_ms in _UNITS.items():
        if left_ms >= unit_ms * (2 if unit == "day" else 1):
            count, left_ms = divmod(left_ms, unit_ms)
            parts.append(units.format_unit(count, f"duration-{unit}", locale=locale))
    return " ".join(parts) or "–"


def _time(locale: Locale, moment: datetime, style: str = "full") -> Markup:
    """A <time> element in UTC. The page's script rewrites it in the viewer's time zone."""
    text = format_datetime(
        moment, "HH:mm" if style == "hour" else "d MMM y, HH:mm:ss", locale=locale
    )
    tag = Markup('<time datetime="{}" data-style="{}">{} UTC</time>')
    return tag.format(moment.isoformat(timespec="milliseconds"), style, text)


def _json(text: str) -> str:
    """Indent and colour JSON. Numbers and strings keep their exact text."""
    if len(text) > _MAX_LAID_OUT_CHARS or text.count("{") + text.count("[") > _MAX_CONTAINERS:
        return text
    laid_out = msgspec.json.format(text)
    if len(laid_out) > 4 * _MAX_LAID_OUT_CHARS:
        return text
    # Quotes are left unescaped: they are safe between tags, and the pattern finds strings by them.
    return Markup(_JSON_TOKEN.sub(_coloured, html.escape(laid_out, quote=False)))


def _coloured(token: re.Match[str]) -> str:
    kind = "key" if token[2] else "string" if token[1] else "literal"
    return f'<span class="{kind}">{token[0]}</span>'
