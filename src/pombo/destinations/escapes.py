"""Undoes the URL, HTML or JSON escaping of text that a receiver quotes in its answer."""

import html
import re
from collections.abc import Sequence

# Escapes nest, as in a URL inside HTML inside JSON. Each round undoes one layer.
_ROUNDS = 4
_ESCAPE = re.compile(
    rb"%[0-9A-Fa-f]{2}"
    rb"|&(?:#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});"
    rb"|\\(?:\\*+(?:u[dD][89abAB][0-9A-Fa-f]{2}\\++)?u[0-9A-Fa-f]{4}|\\*+x[0-9A-Fa-f]{2}"
    rb"|\\*+[nrt]|\\*[^0-9A-Za-z\x80-\xff])"
    rb"|\x00\x00*"  # In UTF-16, there is one of these between each two ASCII characters.
)
_ESCAPE_STARTS = b"%&\\\x00"
# Servers change the case of letters, and forms write a space as a plus.
_FOLD = bytes.maketrans(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ+", b"abcdefghijklmnopqrstuvwxyz ")


def plain_form(text: bytes) -> tuple[bytes, Sequence[int]]:
    """A form that is the same however the text was escaped, for comparing and not for showing.

    Also returns the offset in `text` that each byte of that form came from, and that of its end.
    """
    places: Sequence[int] = range(len(text) + 1)
    for _ in range(_ROUNDS):
        if len(text.translate(None, _ESCAPE_STARTS)) == len(text):
            break
        before = text
        text, places = _unescape_once(text, places)
        if text == before:
            break
    return text.translate(_FOLD), places


def _unescape_once(text: bytes, places: Sequence[int]) -> tuple[bytes, Sequence[int]]:
    pieces, new_places, at = [], list[int](), 0
    for escape in _ESCAPE.finditer(text):
        meaning = _meaning(escape[0])
        if meaning != escape[0]:
            pieces += [text[at : escape.start()], meaning]
            new_places += places[at : escape.start()]
            new_places += [places[escape.start()]] * len(meaning)
            at = escape.end()
    if not pieces:
        return text, places
    return b"".join(pieces) + text[at:], [*new_places, *places[at:]]


def _meaning(escape: bytes) -> bytes:
    if escape.startswith(b"&"):
        return html.unescape(escape.decode()).encode()
    if escape.startswith(b"\x00"):
        return b""
    body = escape.replace(b"\\", b"").decode()
    if len(body) < 3:
        return b" " if body.isalpha() else escape[-1:]
    if body.startswith("u"):
        units = bytes.fromhex(body.replace("u", ""))
        return units.decode("utf-16-be", "replace").encode()
    return bytes.fromhex(body[1:])
