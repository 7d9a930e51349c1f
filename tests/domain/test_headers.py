import pytest

from pombo.domain.headers import check_headers
from pombo.domain.refusal import Refusal


def detail_of(headers):
    with pytest.raises(Refusal) as raised:
        check_headers(headers)
    assert raised.value.code == "invalid_request"
    return raised.value.detail


@pytest.mark.parametrize(
    "name",
    [
        "Host",
        "content-LENGTH",
        "Webhook-Id",
        "webhook_id",
        "TE",
        "Proxy-Authorization",
        "Expect",
        "Pombo-Test",
    ],
)
def test_a_reserved_name_is_refused_in_any_letter_case(name):
    assert f"{name} is reserved" in detail_of({name: "x"})


@pytest.mark.parametrize("name", ["", "a b", "a:", "a\n", "é", "a" * 129])
def test_a_name_must_be_a_token(name):
    assert "a name is" in detail_of({name: "x"})


@pytest.mark.parametrize("character", ["\n", "\r", "\0", "\x7f", "\x85", "\u2028", "\ud800"])
def test_a_control_character_is_refused_without_quoting_the_value(character):
    detail = detail_of({"X-Key": f"CANARY{character}"})
    assert "X-Key" in detail
    assert "CANARY" not in detail


def test_a_name_cannot_be_there_twice():
    assert "twice" in detail_of({"X-A": "1", "x-a": "2"})


def test_count_and_sizes_are_bounded():
    most = {f"X-{n}": "" for n in range(18)} | {"Authorization": "a" * 4096, "User-Agent": "é"}
    check_headers(most)
    assert "20" in detail_of(most | {"X-More": ""})
    assert "4,096" in detail_of({"X": "a" * 4097})
    assert "16,384" in detail_of(dict.fromkeys(most, "a" * 1000))
