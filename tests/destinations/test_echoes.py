import base64
import html
import json
import re
from random import Random
from urllib.parse import quote, quote_plus

import pytest

from pombo.destinations.echoes import Masker
from pombo.destinations.webhook.redirects import redirect_cause
from pombo.domain.signatures import new_secret

PASSWORD = "p@ss/<w0rd>&'é\"!"
SECRET = new_secret(bytes(range(200, 232)))
URL = f"https://alice:{quote(PASSWORD, safe='')}@h.test/api/hooks/Zx9Qm4Tt7Lp2?code=Kq7%2BVw3%3D%3D"
HEADERS = (
    "Bearer tok_51Hh8sKd9wPq",
    "session=ab12cd; theme=n0ir",
    "Basic " + base64.b64encode(b"bob:hunter2").decode(),
    "chave-ação-😱-9",
    "application/json",
    "true",
)
CREDENTIALS = [
    *(PASSWORD, "alice", base64.b64encode(f"alice:{PASSWORD}".encode()).decode()),
    *("/api/hooks/Zx9Qm4Tt7Lp2", "hooks/Zx9Qm4Tt7Lp2", "Zx9Qm4Tt7Lp2", "Kq7+Vw3=="),
    *("tok_51Hh8sKd9wPq", "ab12cd", "hunter2", "Ym9iOmh1bnRlcjI", "chave-ação-😱-9"),
    *(SECRET, SECRET.removeprefix("whsec_"), "k\\y 1"),
]
MASKER = Masker(URL, HEADERS, (SECRET, "k\\y 1"))


def as_json(text):
    return json.dumps(text)[1:-1]


ESCAPES = {
    "none": str,
    "upper case": lambda text: re.sub("[a-z]", lambda letter: letter[0].upper(), text),
    "JSON": as_json,
    "PHP's JSON": lambda text: as_json(text).replace("/", "\\/"),
    "JSON in JSON": lambda text: as_json(as_json(text).replace("/", "\\/")),
    "Python's bytes": lambda text: repr(text.encode())[2:-1],
    "percent": lambda text: quote(text, safe=""),
    "percent twice": lambda text: quote(quote(text, safe="")),
    "form": quote_plus,
    "HTML": html.escape,
    "HTML numbers": lambda text: "".join(f"&#{ord(character)};" for character in text),
    "HTML in Go's JSON": lambda text: as_json(html.escape(text)).replace("&", "\\u0026"),
}


def masked(text, masker=MASKER):
    return masker.excerpt(text.encode()).decode()


@pytest.mark.parametrize("escape", ESCAPES.values(), ids=ESCAPES)
def test_each_credential_is_hidden_however_it_is_escaped(escape):
    for credential in CREDENTIALS:
        assert masked(f"No such [{escape(credential)}] here") == "No such [***] here", credential


def test_other_character_sets_hide_nothing():
    assert masked(as_json("chave-ação-😱-9".encode().decode("latin-1"))) == "***"
    assert b"Z" not in MASKER.excerpt("No Zx9Qm4Tt7Lp2".encode("utf-16-le"))


def test_a_part_is_hidden():
    assert masked("key tok_51Hh... or ...sKd9wPq or h8sKd9wP") == "key ***... or ...sKd9wPq or ***"


@pytest.mark.parametrize("credential", ["Zx9Qm4Tt7Lp2", "hunter2", "%5A%78%39Qm4Tt7Lp2"])
def test_a_credential_that_the_limit_cuts_leaves_nothing(credential):
    for shown in range(1, len(credential) + 1):
        excerpt = masked(" " * (1024 - shown) + credential + " and more")
        assert excerpt.strip() == "***"[:shown]


@pytest.mark.parametrize(
    "text",
    [
        '{"received": true, "error": null}',
        "Missing Bearer token. Expected application/json at /api/hooks/ with a valid code",
        "<p>100% of &quot;webhooks&quot; failed: C:\\new\\x41 \\ud83d &#0; &bogus; malice</p>",
    ],
)
def test_ordinary_text_stays_as_it_came(text):
    assert masked(text) == text


def test_a_password_is_hidden_even_if_it_is_short_or_a_common_word():
    for password in "pw", "secret", "password", "!$":
        masker = Masker(f"https://u:{password}@h.test/", (), ())
        assert masked(f"bad login u:{password}.", masker) in ("bad login u:***.", "bad login ***.")


def test_the_name_of_a_parameter_is_no_secret_but_a_value_of_common_words_is():
    masker = Masker("https://h.test/hooks/ABCD?token=1234&access_token=x", ("test-api-key",), ())
    assert masked("Bad token or access_token", masker) == "Bad token or access_token"
    assert masked("ABCD, 1234, test-api-key", masker) == "***, ***, ***"


def test_any_bytes_give_an_excerpt_within_the_limit():
    random, masker = Random(1), Masker("https://u:a@h.test/", ("\\" * 20, "%25" * 9), ())
    pieces = [b"\\", b"u", b"d83d", b"%", b"25", b"&", b"#", b"x", b";", b" a ", b"\0", b"\xff"]
    for _ in range(200):
        excerpt = masker.excerpt(b"".join(random.choices(pieces, k=800))[:1280])
        assert len(excerpt) <= 1024
        assert b" a " not in excerpt


@pytest.mark.parametrize(
    ("location", "shown"),
    [
        ("https://www.h.test/api/hooks/Zx9Qm4Tt7Lp2/", "https://www.h.test/api/hooks/***/"),
        ("/Account/Login.aspx?next=%2FZx9Qm4Tt7Lp2#Kq7", "https://h.test/Account/Login.aspx"),
        ("?again=1", "https://h.test/api/hooks/***"),
        (
            "//u:p@sso.test:8443/v2/sign-in/fQzRkTw/alice",
            "https://sso.test:8443/v2/sign-in/***/***",
        ),
        ("http://Zx9Qm4Tt7Lp2.other.test/a;sid=1", "http://***.other.test/***"),
        ("app://open", None),
        ("http://[", None),
        ("/\x1b[2J", None),
    ],
)
def test_a_redirect_shows_where_it_pointed_and_no_token(location, shown):
    assert redirect_cause(URL, location.encode(), MASKER) == (shown and f"redirect {shown}")
