"""Which language a page is shown in."""

import re
from collections.abc import Iterable

from pombo.models import Locale

NAMES: dict[Locale, str] = {"en": "English", "pt-BR": "Português"}

_BY_LANGUAGE = {locale[:2]: locale for locale in NAMES}
# A `+` after a repeat stops it from backtracking, which here would take cubic time.
_RANGE = re.compile(r"\s*([a-z]++)[a-z0-9-]*+\s*+(?:;\s*q=([01](?:\.\d*)?))?\s*")


def choose_locale(wishes: Iterable[str | None], accept_language: str) -> Locale:
    """The first of `wishes` that has a translation, or else the one the browser ranks highest."""
    for wish in wishes:
        if wish in NAMES:
            return wish
    offers = [
        (float(match[2] or 1), _BY_LANGUAGE[match[1]])
        for match in map(_RANGE.fullmatch, accept_language[:500].lower().split(","))
        if match and match[1] in _BY_LANGUAGE
    ]
    weight, locale = max(offers, key=lambda offer: offer[0], default=(0, None))
    return locale if weight and locale else "en"
