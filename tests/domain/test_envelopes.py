"""Large data is checked without being parsed, and gets the same verdict as small data."""

import pytest

from pombo.domain import envelopes
from pombo.domain.refusal import Refusal

FILLER = b'{"sku":"a-1","note":"caf\xc3\xa9 \\"[x\\" \\\\"},' * 300


def large(value):
    return b"[%b%b]" % (FILLER, value)


@pytest.mark.parametrize("value", [b"1e999", b'"]]]"', b'{"a":[{"b":[]}]}'])
def test_ordinary_data_is_not_parsed(value, monkeypatch):
    monkeypatch.delattr(envelopes, "parse")
    assert envelopes.check_data(large(value)) is None


@pytest.mark.parametrize("value", [b"9" * 4000, b"[" * 199 + b"]" * 199], ids=["long", "deep"])
def test_data_at_the_stated_limits_passes(value):
    assert envelopes.check_data(large(value)) is None


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (b"1" * 5000, "too long"),
        (rb'"\ud800"', "lone surrogates"),
        (b'"\xff"', "not valid UTF-8"),
        (b'"\xed\xa0\x80"', "not valid UTF-8"),
        (b"NaN", "no NaN"),
        (b"1,", "not valid"),
        (b"[" * 200_000 + b"]" * 200_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_data_that_cannot_be_read_is_refused(value, words):
    with pytest.raises(Refusal, match=words):
        envelopes.check_data(large(value))


@pytest.mark.parametrize("level", [b'["]",', rb'["\"]\"",', rb'["\\","]",'])
def test_brackets_in_strings_do_not_hide_nesting(level, monkeypatch):
    monkeypatch.delattr(envelopes, "_check_syntax")
    assert envelopes.check_data(large(level * 100 + b"0" + b',"["]' * 100)) is None
