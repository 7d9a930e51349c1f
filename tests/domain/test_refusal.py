"""These pin the wording of msgspec's messages, which is the only place it names a fault."""

import msgspec
import pytest

from pombo import models
from pombo.config import settings
from pombo.config.tables import Fault, build
from pombo.domain import envelopes
from pombo.domain.refusal import Refusal


def detail(fields, kind=models.NewEndpoint):
    with pytest.raises(msgspec.ValidationError) as caught:
        msgspec.json.decode(msgspec.json.encode(fields), type=kind)
    return Refusal.of_input(caught.value).detail


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "Object missing required field `url`."),
        ({"url": 1}, "`url`: Expected `str`, got `int`."),
        ({"signature": {"scheme": 1}}, "`signature.scheme`: Expected `str`, got `int`."),
        ({"filter": {"": [1]}}, "`filter`: it cannot be empty or hold control characters."),
        ({"filter": {"a": 1}}, "`filter[...]`: Expected `array`, got `int`."),
        ({"description": "\0"}, "`description`: it cannot hold a NUL character."),
        ({"event_types": ["a", "*b"]}, "`event_types[1]`: use only letters, digits and ._-:/, "),
        ({"state": "a - at `$.url`"}, "`state`: Invalid enum value 'a - at `$.url`'."),
        ({"matching regex": 1}, "Object contains unknown field `matching regex`."),
    ],
)
def test_a_refusal_starts_with_the_field_whatever_the_input_says(fields, expected):
    assert detail(fields).startswith(expected)


def test_quoted_input_is_short_and_printable():
    said = detail({"\0\x1b" + "k" * 100_000: 1})
    assert len(said) < 400 and said.isprintable()


def kinds_with_patterns(module):
    for kind in vars(module).values():
        if any(getattr(meta, "pattern", None) for meta in getattr(kind, "__metadata__", ())):
            yield kind


@pytest.mark.parametrize("kind", [*kinds_with_patterns(models)])
def test_each_pattern_of_the_api_has_words_of_its_own(kind):
    said = detail("\0", kind)
    assert "regex" not in said and "the form that this field needs" not in said


@pytest.mark.parametrize("kind", [*kinds_with_patterns(settings)])
def test_a_pattern_is_never_shown_for_a_setting(kind):
    with pytest.raises(Fault) as caught:
        build("\0 ", kind, ("key",))
    assert "regex" not in str(caught.value) and "^" not in str(caught.value)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"1" * 1_000_000, "an integer in it is too long"),
        (rb'"\ud800"', "lone surrogates"),
        (b'"\xff"', "not valid UTF-8"),
        (b"[" * 100_000 + b"]" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_data_that_cannot_be_read_is_refused_in_words(data, words):
    with pytest.raises(Refusal, match=words):
        envelopes.check_data(data)


def test_an_integer_of_4000_digits_passes():
    assert envelopes.check_data(b"-" + b"9" * 4000) is None
