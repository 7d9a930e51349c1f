"""Hides an endpoint's credentials where its receiver quotes them.

Error pages quote the request, and excerpts are shown to those who may not see an endpoint's URL or
headers. Nothing says which parts of those are secret, so all are hidden but the ordinary words.
"""

import base64
import re
from array import array
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from pombo.destinations.escapes import plain_form
from pombo.domain.targets import ANY, parse_target
from pombo.models import MASK

EXCERPT_BYTES = 1024

# Any 8 bytes in a row of a credential are hidden. They are compared as one 64-bit number.
_RUN = 8
# A shorter part of a path, a query or a header's value is hidden where it stands as a word.
_SHORTEST_PART = 4
_MAX_SHORT_CREDENTIALS = 128
_SEPARATOR = re.compile(rb"[\s/?&=;,:\"']+")
_SCHEME = re.compile(r"^(?:basic|bearer|token) +", re.IGNORECASE)
_NAME = re.compile(rb"(?<![^ &;,])[a-z_-]++=(?=[^=&;])")  # Of a parameter or a cookie.
_WORD = re.compile(rb"[0-9a-z\x80-\xff]+")
# Common in paths and headers, and in error messages too. Alone, these are nobody's secret.
_ORDINARY = re.compile(
    rb"(?:access|access_token|account|accept|api|app|application|auth|authorization|basic|bearer"
    rb"|callback|code|content|customer|data|default|delivery|endpoint|error|event|false|from"
    rb"|function|handler|hook|http|incoming|index|integration|internal|invalid|json|key|live"
    rb"|message|name|notification|null|order|payment|post|prod|production|public|receive|received"
    rb"|receiver|request|response|server|service|signature|status|subscription|success|test|text"
    rb"|trigger|true|type|user|v[0-9]|version|webhook|with|workflow)s?"
)


class Masker:
    """Hides the credentials of one endpoint. Use `masker_for`, which caches maskers.

    `keys` are the signing secrets and the extra signature's key.
    """

    def __init__(self, url: str, header_values: tuple[str, ...], keys: tuple[str, ...]) -> None:
        target = parse_target(url, ANY)
        logins = [target.credentials.encode(), *filter(None, map(_basic_login, header_values))]
        passwords = [_password(login) for login in logins] + [key.encode() for key in keys]
        others = [*target.path.split("?", 1), *(_SCHEME.sub("", text) for text in header_values)]
        certain = _plain_forms([*passwords, target.basic_token().encode()])
        possible = _plain_forms([*logins, *(text.encode() for text in others)])

        # What is certainly secret, such as a password, is hidden even if it is an ordinary word.
        self._certain_runs = array("Q", set(_runs(b"\0".join(certain))))
        self._runs = array("Q", set(_runs(b"\0".join(certain + possible))))
        parts = [part for text in possible for part in _SEPARATOR.split(_NAME.sub(b"", text))]
        words = [word for part in parts for word in _WORD.findall(part) if not word.isalpha()]
        short = [text for text in certain if len(text) < _RUN] + [
            text
            for text in dict.fromkeys(possible + parts + words)
            if _SHORTEST_PART <= len(text) < _RUN and not _is_ordinary(text)
        ]
        self._short = short[:_MAX_SHORT_CREDENTIALS]

    def excerpt(self, body_start: bytes) -> bytes:
        """The start of a body, with its credentials hidden.

        Pass more than an excerpt holds, so that a credential cut by the limit is recognised.
        """
        text, places = plain_form(body_start)
        pieces: list[bytes] = []
        at = 0
        for start, end in sorted([*self._long_echoes(text), *self._short_echoes(text)]):
            if places[start] >= EXCERPT_BYTES:
                break
            if places[start] > at or not pieces:
                pieces += [body_start[at : places[start]], MASK.encode()]
            # Several bytes may come from one escape, which is hidden whole.
            while end < len(text) and places[end] == places[end - 1]:
                end += 1
            at = max(at, places[end])
        return b"".join([*pieces, body_start[at:EXCERPT_BYTES]])[:EXCERPT_BYTES]

    def _long_echoes(self, text: bytes) -> Iterator[tuple[int, int]]:
        if len(text) < _RUN or not (shared := set(_runs(text)).intersection(self._runs)):
            return
        certain = shared.intersection(self._certain_runs)
        spans: list[tuple[int, int, bool]] = []
        for start in range(len(text) - _RUN + 1):
            [run] = array("Q", text[start : start + _RUN])
            if run in shared:
                overlaps = spans and start < spans[-1][1]
                first, _, is_certain = spans.pop() if overlaps else (start, 0, False)
                spans.append((first, start + _RUN, is_certain or run in certain))
        for start, end, is_certain in spans:
            if is_certain or not _is_ordinary(text[start:end]):
                yield start, end

    def _short_echoes(self, text: bytes) -> Iterator[tuple[int, int]]:
        for credential in self._short:
            start = text.find(credential)
            while start >= 0:
                end = start + len(credential)
                if not (_splits_word(text, start) or _splits_word(text, end)):
                    yield start, end
                start = text.find(credential, end)


masker_for = lru_cache(maxsize=16_384)(Masker)


def _runs(text: bytes) -> "array[int]":
    """Every run of 8 consecutive bytes in the text, each as a number, in no particular order."""
    runs = array("Q")
    for start in range(min(_RUN, len(text) - _RUN + 1)):
        runs.frombytes(text[start : len(text) - (len(text) - start) % _RUN])
    return runs


def _plain_forms(credentials: list[bytes]) -> list[bytes]:
    forms = [plain_form(credential)[0] for credential in credentials]
    # Many servers read a header as Latin-1, and then write what they read as UTF-8.
    forms += [form.decode("latin-1").encode() for form in forms if not form.isascii()]
    return [form.strip() for form in forms if form.strip()]


def _basic_login(header_value: str) -> bytes | None:
    scheme, _, token = header_value.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(token)
    return None


def _password(login: bytes) -> bytes:
    """With no password, the user name is the secret."""
    user, _, password = login.partition(b":")
    return password or user


def _is_ordinary(text: bytes) -> bool:
    words = list(filter(None, (part.strip(b"._-") for part in _SEPARATOR.split(text))))
    return all(map(_ORDINARY.fullmatch, words))


def _splits_word(text: bytes, at: int) -> bool:
    return 0 < at < len(text) and text[at - 1 : at + 1].isalnum()
