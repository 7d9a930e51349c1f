"""OAuth2 and mutual TLS from the command line, through a real server."""

import asyncio
import json

import pytest

from tests.cli.conftest import Terminal
from tests.support.certificates import asking_for_certificates, client_tls, private_authority
from tests.support.oauth2 import CLIENT_ID, CLIENT_SECRET, AuthorizationServer
from tests.support.receiver import Receiver, certificate, write_ca_file
from tests.support.service import Service

# The operator's policy allows one group for key exchange.
POLICY = """
openssl_conf = start
[start]
ssl_conf = ssl
[ssl]
system_default = policy
[policy]
Groups = P-384
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    directory = tmp_path_factory.mktemp("authentication")
    (directory / "openssl.cnf").write_text(POLICY)
    config = f'[network]\nallow = ["127.0.0.1"]\nca_file = "{write_ca_file(directory)}"'
    with Service(config=config, env={"OPENSSL_CONF": str(directory / "openssl.cnf")}) as service:
        Terminal(service.data_dir)("accounts", "put", "acme")
        yield service


def create(run, url, settings):
    flags = [part for name, value in settings.items() for part in ("--set", f"{name}={value}")]
    return run.json("endpoints", "create", "acme", url, "--no-challenge", *flags)[0]["id"]


async def attempt(run, endpoint_id, exits=0):
    command = "endpoints", "test", "acme", endpoint_id, "--json"
    return json.loads((await asyncio.to_thread(run, *command, exits=exits)).stdout)["attempts"][0]


async def test_an_endpoint_with_both_delivers_and_shows_no_secret(service, run, tmp_path):
    tls, server = client_tls(ca=private_authority()), AuthorizationServer()
    (tmp_path / "client.pem").write_text(tls.key + tls.certificate)
    (tmp_path / "ca.pem").write_text(tls.ca)
    gateway = asking_for_certificates(issuer=private_authority())
    async with (
        Receiver(certificate(), default=server.answer) as tokens,
        Receiver(gateway, default=server.guard) as receiver,
    ):
        settings = {
            "oauth2.token_url": tokens.url("/token"),
            "oauth2.client_id": CLIENT_ID,
            "oauth2.client_secret": CLIENT_SECRET,
            "tls.certificate": f"@{tmp_path}/client.pem",
            "tls.key": f"@{tmp_path}/client.pem",
            "tls.ca": f"@{tmp_path}/ca.pem",
        }
        endpoint_id = create(run, receiver.url(), settings)
        assert (await attempt(run, endpoint_id))["status_code"] == 200
        run("endpoints", "update", "acme", endpoint_id, "--set", "oauth2.scope=root")
        failed = await attempt(run, endpoint_id, exits=1)
        assert failed["cause"] == "The token URL answered 400 invalid_scope."

    shown = run("endpoints", "show", "acme", endpoint_id).stdout
    assert "tls_expires_at" in shown.replace(" ", "_").lower()
    for secret in CLIENT_SECRET, "PRIVATE KEY", *server.issued:
        assert secret not in shown + service.logs
    [cleared] = run.json("endpoints", "update", "acme", endpoint_id, "--clear", "tls")
    assert cleared["tls_expires_at"] is None


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize(("group", "error"), [("secp384r1", None), ("prime256v1", "tls_error")])
async def test_the_operators_openssl_policy_binds_every_endpoint(run, own, group, error):
    context, tls = certificate(), client_tls()
    context.set_ecdh_curve(group)
    settings = {"tls.certificate": tls.certificate, "tls.key": tls.key} if own else {}
    async with Receiver(context) as receiver:
        endpoint_id = create(run, receiver.url(), settings)
        assert (await attempt(run, endpoint_id, exits=int(bool(error))))["error"] == error
