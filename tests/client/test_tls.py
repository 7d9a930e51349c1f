import pytest

from pombo import AsyncPombo, PomboError
from tests.support.openssl import plain_authority
from tests.support.receiver import Receiver, reply

pytestmark = pytest.mark.slow


async def test_an_authority_made_by_plain_openssl_is_trusted_only_if_named(tmp_path, monkeypatch):
    ca_file, context = plain_authority(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", ca_file)
    monkeypatch.setenv("no_proxy", "*")
    async with Receiver(context, default=reply(204)) as server:
        async with AsyncPombo(server.url(), "key", retries=0) as pombo:
            await pombo.delete_account("acme")
        async with AsyncPombo(server.url(), "key", retries=0, trust_env=False) as pombo:
            with pytest.raises(PomboError, match="CERTIFICATE_VERIFY_FAILED"):
                await pombo.delete_account("acme")
        assert len(server.requests) == 1
