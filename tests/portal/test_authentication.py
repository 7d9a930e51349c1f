"""OAuth2 and mutual TLS in the endpoint form."""

import html
import re

import msgspec
import pytest

from pombo.domain.outcome import Outcome
from pombo.domain.times import DAY, to_datetime
from tests.portal.visitor import customer, hidden_fields, prose
from tests.support.certificates import client_tls, pem, private_authority
from tests.support.world import START, URL, path_of, sqlite_only

pytestmark = sqlite_only
TLS = client_tls(not_after=to_datetime(START + 40 * DAY))
OAUTH2 = {"token_url": "https://login.test/token", "client_id": "id", "client_secret": "hush-hush"}
TYPED = {f"oauth2.{name}": value for name, value in OAUTH2.items()} | {
    "url": URL,
    "tls.certificate": TLS.certificate.replace("\n", "\r\n"),
    "tls.key": TLS.key.replace("\n", "\r\n"),
}


@pytest.fixture
async def visitor(world):
    await world.account(policy="standard")
    return await customer(world)


async def edit(visitor, endpoint, typed):
    """Sends the form back as it was shown, but for what is typed."""
    page = await visitor.get(path := f"endpoints/{endpoint['id']}/edit")
    assert "hush" not in page.text and "PRIVATE" not in page.text
    shown = re.findall(r'<input name="(oauth2\.\w+)" value="([^"]*)"', page.text)
    shown += re.findall(r'<textarea name="(tls\.\w+)"[^>]*>([^<]*)', page.text)
    form = {name: html.unescape(value) for name, value in shown}
    return await visitor.post(path, **{"url": URL} | hidden_fields(page) | form | typed)


async def test_both_are_set_kept_and_removed_in_the_form(world, visitor):
    added = await visitor.post("endpoints/new", **TYPED)
    assert "Token URL https://login.test/token Certificate expires 16 Feb 2030" in prose(added)
    [endpoint] = await world.pages("/endpoints")
    await edit(visitor, endpoint, {"oauth2.auth_method": "client_secret_post"})
    await world.deliver()
    blocks = world.sender.sent[-1].request.blocks
    assert msgspec.to_builtins(blocks.oauth2) == OAUTH2 | {"auth_method": "client_secret_post"}
    assert blocks.tls.certificate == TLS.certificate

    await edit(visitor, endpoint, dict.fromkeys(TYPED, "") | {"url": URL})
    assert (await world.get(path_of(endpoint))).keys().isdisjoint({"oauth2", "tls"})


@pytest.mark.parametrize(
    "move",
    [
        {"url": "https://other.test/hook"},
        {"oauth2.token_url": "https://login.test/other"},
        {"tls.ca": pem(private_authority().cert_pem)},
    ],
    ids=["url", "token_url", "ca"],
)
async def test_every_secret_must_be_typed_again_for_a_new_recipient(world, visitor, move):
    endpoint = await world.endpoint(oauth2=OAUTH2, tls=msgspec.to_builtins(TLS))
    for typed in {}, {"oauth2.client_secret": "new"}, {"tls.key": TLS.key}:
        assert "Type the marked secret again" in (await edit(visitor, endpoint, move | typed)).text
    typed = {"oauth2.client_secret": "new", "tls.key": TLS.key}
    assert "Changes saved" in (await edit(visitor, endpoint, move | typed)).text


async def test_a_stored_key_is_not_shown_to_a_token_url_that_the_customer_adds(world, visitor):
    endpoint = await world.endpoint(tls=msgspec.to_builtins(TLS))
    typed = {name: value for name, value in TYPED.items() if name.startswith("oauth2")}
    assert "Type the marked secret again" in (await edit(visitor, endpoint, typed)).text


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"oauth2.client_id": ""}, "give the token URL, the client id and the client secret"),
        ({"oauth2.token_url": "login.test"}, "Give a complete token URL"),
        ({"tls.key": ""}, "certificate and its private key together"),
        ({"tls.key": client_tls().key}, "does not belong to the client certificate"),
        ({"tls.ca": "ca.pem"}, "Paste whole certificates"),
        ({"tls.ca": "a" * 40_000}, "These certificates cannot be used"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_fault_is_explained(visitor, typed, message):
    page = await visitor.post("endpoints/new", **TYPED | typed)
    assert page.status_code == 422
    assert message in prose(page)


async def test_the_endpoints_page_warns_of_the_expiry(world, visitor):
    endpoint, found = await world.endpoint(tls=msgspec.to_builtins(TLS)), []
    for days in 9, 2, 30:
        await world.advance(days * DAY)
        page = await (await customer(world)).text(f"endpoints/{endpoint['id']}")
        found += re.findall("expires within 30 days|has expired", page) or [None]
    assert found == [None, "expires within 30 days", "has expired"]


async def test_the_token_urls_fault_is_not_blamed_on_the_endpoints_server(world, visitor):
    await world.endpoint(oauth2=OAUTH2)
    world.sender.script(Outcome(error="token_error", cause="certificate_expired"))
    page = await visitor.text(f"deliveries/{(await world.deliver())['id']}")
    assert "No token could be got" in page and "reload your server" not in page
