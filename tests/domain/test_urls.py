import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pombo.domain.addresses import Network
from pombo.domain.refusal import Refusal
from pombo.domain.urls import judge_url, mask_url, normalize_url, origin


def refusal_of(url):
    with pytest.raises(Refusal) as raised:
        normalize_url(url, Network())
    return raised.value


@pytest.mark.parametrize(
    ("typed", "saved"),
    [
        ("https://h.test/p?a=1%3A2&sp=%2Frun", "https://h.test/p?a=1%3A2&sp=%2Frun"),
        (" HTTPS://H.test/AbC ", "https://h.test/AbC"),
        ("https://h.test\r\n", "https://h.test/"),
        ("https://h.test:443?a[]=1#part", "https://h.test/?a[]=1"),
        ("https://my_host.test.:8443/", "https://my_host.test.:8443/"),
        ("https://faß.test/ação 1", "https://xn--fa-hia.test/a%C3%A7%C3%A3o%201"),
        ("https://u:p@ss@h.test/@x", "https://u:p%40ss@h.test/@x"),
        ("https://h.test/a|b?c={d}^%", "https://h.test/a|b?c={d}^%"),
        ("https://[2606:4700:0::A]/", "https://[2606:4700::a]/"),
    ],
)
def test_a_url_is_saved_in_one_form(typed, saved):
    assert normalize_url(typed, Network()) == saved
    assert normalize_url(saved, Network()) == saved


REFUSED = {
    "insecure_url": ["http://h.test"],
    "unsafe_address": [
        "https://127.0.0.1",
        "https://[::1]",
        "https://[::ffff:10.0.0.1]",
        "https://１２７。0。0。1",
        "https://h.test@10.0.0.1",
    ],
    "invalid_url": [
        "",
        "h.test",
        "ftp://h.test",
        "https://",
        "https://a..test",
        "https://a b.test",
        f"https://{'a' * 64}.test",
        f"https://{'a.' * 127}test",
        "https://h.test:0",
        "https://h.test:65536",
        "https://h.test:CANARY",
        "https://h.test/a\r\nb",
        "https://h.test/\ud800",
        "https://h.test\\@other.test",
        "https://[fe80::1%25eth0]",
        "https://127.1",
        "https://2130706433",
        "https://0x7f.0.0.1",
        "https://0177.0.0.1",
        "https://127.0.0.1.",
    ],
}


@pytest.mark.parametrize(
    ("url", "code"), [(url, code) for code, urls in REFUSED.items() for url in urls]
)
def test_a_refusal_has_its_code_and_repeats_no_token(url, code):
    refusal = refusal_of(f"{url}/hook?token=CANARY")
    assert refusal.code == code
    assert "CANARY" not in refusal.detail


@pytest.mark.parametrize("mark", "#/?\\")
@pytest.mark.parametrize(
    "login", ["user:123{}CANARY", "user:{}CANARY", "user:CANARY{}x", "user:p@ss{}CANARY"]
)
@pytest.mark.parametrize("rest", ["host/", "h.test", "h.test:8443/a?b=c"])
def test_a_password_that_would_end_the_host_is_refused_with_the_cause(login, mark, rest):
    refusal = refusal_of(f"https://{login.format(mark)}@{rest}")
    assert refusal.case == "unescaped_password"
    assert refusal.code == "invalid_url"
    assert "%23" in refusal.detail
    assert "CANARY" not in refusal.detail


@pytest.mark.parametrize("login", ["john.doe:123#x", "us#er:password", "DOMAIN\\user:password"])
def test_so_is_a_user_name(login):
    assert refusal_of(f"https://{login}@h.test/").case == "unescaped_password"


@pytest.mark.parametrize(
    "url",
    [
        "https://host/a@b",
        "https://host/a@b.test/c",
        "https://host:8443/a@b",
        "https://host:8443/hook?email=a@b.test",
        "https://localhost:8443/a@b.test/",
        "https://h.test:8443/a@b.test/c",
        "https://u:p@h.test/a@b.test/c",
        "https://[2606:4700::a]:8443/a@b.test/",
        "https://user:123%23x@host/",
    ],
)
def test_an_honest_url_may_hold_an_at_sign(url):
    assert normalize_url(url, Network()) == url
    assert normalize_url(f"{url}#to=a@b.test", Network()) == url


def test_a_url_that_was_saved_before_it_was_thought_ambiguous_is_still_read():
    url = "https://user:123/x@host/"
    assert (judge_url(url, Network()).host, mask_url(url)) == ("user", url)


def test_the_length_limit_holds_before_and_after_escaping():
    longest = "https://h.test/".ljust(4096, "a")
    assert normalize_url(longest, Network()) == longest
    assert "4,096" in refusal_of(longest + "a").detail
    assert "4,096" in refusal_of(longest[:-1] + "é").detail


def test_the_configuration_can_allow_http_and_a_range():
    network = Network(allow=("127.0.0.0/8",), allow_http=True)
    assert normalize_url("http://127.0.0.1:80", network) == "http://127.0.0.1/"


def test_credentials_are_never_shown():
    assert origin("https://u:p%40ss@h.test:8443/a?b") == "https://h.test:8443"
    assert mask_url("https://u:p%40ss@h.test:8443/a?b") == "https://***@h.test:8443/a?b"
    assert mask_url("https://h.test/a@b") == "https://h.test/a@b"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*"aZ1.:@/?#%[]\\ ßé。", "h.test", "xn--"]) | st.characters()))
def test_any_text_is_refused_or_becomes_stable_ascii(pieces):
    try:
        url = normalize_url("https://" + "".join(pieces), Network())
    except Refusal:
        return
    assert all("!" <= character <= "~" for character in url)
    assert normalize_url(url, Network()) == url
