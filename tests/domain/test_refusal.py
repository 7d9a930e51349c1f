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
    return Refusal.of_input(caught.value, kind).detail


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"url": 1}, "`url`: give text, not a whole number."),
        ({"signature": {"scheme": 1}}, "`signature.scheme`: give text, not a whole number."),
        ({"filter": {"": [1]}}, "`filter`: it cannot be empty or hold control characters."),
        ({"filter": {"a": 1}}, "`filter[...]`: give a list, not a whole number."),
        ({"description": "\0"}, "`description`: it cannot hold a NUL character."),
        ({"event_types": ["a", "*b"]}, "`event_types[1]`: use only letters, digits and ._-:/, "),
        ({"state": "a - at `$.url`"}, "`state`: use one of active, awaiting_test, disabled, "),
        ({"matching regex": 1}, "There is no field `matching regex`."),
        ({"chanels": 1}, "There is no field `chanels`, but there is `channels`."),
        ({"signature": {"scheme": "s"}}, "`signature.key`: it is required."),
        ({"signature": {"key": ""}}, "`signature.key`: it cannot be empty."),
        ({"channels": []}, "`channels`: it cannot be empty."),
        ({"channels": ["a"] * 11}, "`channels`: give at most 10 items."),
        ({"channels": [""]}, "`channels[0]`: use only letters, digits and ._-:/, and at least one"),
        ({"external_id": "a" * 257}, "`external_id`: use at most 256 characters."),
        ({"rate_per_second": 0}, "`rate_per_second`: give 1 or more."),
        ({"rate_per_second": 10**6}, "`rate_per_second`: give 100000 or less."),
        ({"rate_per_second": 0.5}, "`rate_per_second`: give a whole number or null, not a "),
        ({"ordered": "yes"}, "`ordered`: give true or false"),
        ([], "Give an object, not a list."),
    ],
)
def test_a_refusal_starts_with_the_field_whatever_the_input_says(fields, expected):
    assert detail(fields).startswith(expected)


@pytest.mark.parametrize("since", ["yesterday", "2026-03-01T09:30:00", 1])
def test_a_bad_time_gets_an_example(since):
    assert "such as 2026-03-01T09:30:00Z" in detail({"since": since}, models.Recovery)


def test_the_allowed_values_are_listed_for_an_item_of_a_list():
    assert "`reasons[0]`: use one of attempts_" in detail({"reasons": ["x"]}, models.Recovery)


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
