"""Endpoints with a client certificate or an authority of their own."""

import ssl

import pytest
import trustme

from pombo.models import Blocks, Tls
from tests.support.certificates import asking_for_certificates, client_tls, pem, private_authority
from tests.support.receiver import authority, certificate, reply
from tests.support.sending import request_to, result


def sending(url, tls, endpoint_id="ep_1"):
    return request_to(url, blocks=Blocks(tls=tls), endpoint_id=endpoint_id, timeout_s=30)


def naming_the_client(headers):
    async def answer(request, writer):
        tls = writer.get_extra_info("ssl_object")
        subject = dict(part[0] for part in (tls.getpeercert() or {}).get("subject", ()))
        seen = f"{subject.get('commonName')} {'resumed' if tls.session_reused else 'full'}"
        writer.write(reply(200, seen.encode(), headers))

    return answer


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize("kept", ["connections", "sessions"])
async def test_nothing_made_with_a_certificate_serves_another_endpoint(
    sender, listen, version, kept
):
    context = asking_for_certificates(ssl.CERT_OPTIONAL)
    context.maximum_version = version
    headers = {"Connection": "close"} if kept == "sessions" else {}
    receiver = await listen(context, default=naming_the_client(headers))
    ana, bia = client_tls("ana"), client_tls("bia")
    # The last two are another endpoint with the same settings, and the first one after an edit.
    endpoints = [(ana, "ep_1"), (None, "ep_2"), (bia, "ep_3"), (ana, "ep_4"), (bia, "ep_1")]
    for handshake in "full", "resumed" if kept == "sessions" else "full":
        seen = [(await sender.send(sending(receiver.url(), *each))).excerpt for each in endpoints]
        names = ["ana", None, "bia", "ana", "bia"]
        assert seen == [f"{name} {handshake}".encode() for name in names]
    assert receiver.connections == (10 if kept == "sessions" else 5)


@pytest.mark.parametrize("headers", [{}, {"Connection": "close"}])
async def test_a_private_authority_is_trusted_by_its_endpoint_alone(sender, listen, headers):
    receiver = await listen(certificate(issuer=private_authority()), default=reply(headers=headers))
    own = Tls(ca=pem(private_authority().cert_pem))
    assert result(await sender.send(sending(receiver.url(), own))) == (200, None)
    for tls, endpoint_id in (None, "ep_2"), (client_tls(), "ep_2"), (None, "ep_1"):
        outcome = await sender.send(sending(receiver.url(), tls, endpoint_id))
        assert outcome.cause == "certificate_unknown_issuer"


async def test_with_an_authority_no_other_is_trusted_and_the_name_is_checked(sender, listen):
    own = Tls(ca=pem(private_authority().cert_pem))
    usual = await listen(certificate())
    await sender.send(request_to(usual.url()))
    assert (await sender.send(sending(usual.url(), own))).cause == "certificate_unknown_issuer"
    misnamed = await listen(certificate("other.test", issuer=private_authority()))
    assert (await sender.send(sending(misnamed.url(), own))).cause == "certificate_wrong_name"


async def test_an_intermediate_can_be_the_authority_and_be_in_the_clients_chain(sender, listen):
    child = private_authority().create_child_ca()
    receiver = await listen(asking_for_certificates(issuer=child))
    tls = client_tls(issuer=child, ca=child)
    assert result(await sender.send(sending(receiver.url(), tls))) == (200, None)


async def test_without_an_authority_the_systems_are_trusted(
    make_sender, receiver, monkeypatch, tmp_path
):
    authority().cert_pem.write_to_path(tmp_path / "system.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    outcome = await make_sender(ca_file=None).send(sending(receiver.url(), client_tls()))
    assert result(outcome) == (200, None)


async def test_a_server_that_distrusts_the_certificate_gets_no_event(sender, listen):
    receiver = await listen(asking_for_certificates())
    outcome = await sender.send(sending(receiver.url(), client_tls(issuer=trustme.CA())))
    assert outcome.error in ("tls_error", "connection_error")
    assert receiver.requests == []


async def test_the_address_guard_applies(sender, listen):
    unsafe = await listen(certificate(), host="127.0.0.2")
    assert (await sender.send(sending(unsafe.url(), client_tls()))).cause == "unsafe_loopback"
    assert unsafe.connections == 0
