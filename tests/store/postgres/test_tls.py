"""What the URL and the environment promise about a connection, against a server with TLS."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
import trustme

from pombo.store import StoreError
from pombo.store.postgres.driver import PostgresStore
from tests.support.postgres import AS_USER, Postgres, require, server_directory

AUTHORITY = trustme.CA()
ENCRYPTED = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


@pytest.fixture(scope="module")
def server():
    """Its certificate is for `localhost` alone. The role `certified` needs a client's."""
    require("initdb")
    directory = server_directory()
    pem, ca, rules = directory / "server.pem", directory / "ca.pem", directory / "hba"
    AUTHORITY.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(pem)
    AUTHORITY.cert_pem.write_to_path(ca)
    rules.write_text(
        "hostssl all certified all cert\nhost all scram all scram-sha-256\nhost all pombo all trust"
    )
    pem.chmod(0o600)
    if AS_USER:
        shutil.chown(pem, AS_USER["user"])
    files = {"ssl_cert_file": pem, "ssl_key_file": pem, "ssl_ca_file": ca, "hba_file": rules}
    with Postgres(ssl="on", fsync="off", **files) as cluster:
        cluster.sql("CREATE ROLE certified LOGIN; CREATE ROLE scram LOGIN PASSWORD 'secret'")
        cluster.ca = ca
        yield cluster
    shutil.rmtree(directory)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".postgresql").mkdir()
    return tmp_path


async def is_encrypted(server, query, host="localhost", user="pombo"):
    store = await PostgresStore.open(f"postgresql://{user}@{host}:{server.port}/postgres?{query}")
    try:
        async with store.read() as tx:
            [(encrypted,)] = await tx.fetch(ENCRYPTED)
        return encrypted
    finally:
        await store.close()


@pytest.mark.parametrize(
    ("query", "encrypted"),
    [("", True), ("sslmode=require", True), ("sslmode=allow", False), ("sslmode=disable", False)],
)
async def test_the_modes_that_verify_nothing(server, query, encrypted):
    assert await is_encrypted(server, query) is encrypted


@pytest.mark.parametrize(
    "query",
    ["sslrootcert=system", "sslmode=require&sslrootcert=system", "sslmode=verify-full"],
)
async def test_the_certificate_and_name_are_checked_with_the_systems_authorities(
    server, query, monkeypatch
):
    with pytest.raises(StoreError, match="certificate verify failed"):
        await is_encrypted(server, query)
    monkeypatch.setenv("SSL_CERT_FILE", str(server.ca))
    assert await is_encrypted(server, query)
    with pytest.raises(StoreError, match="does not match"):
        await is_encrypted(server, query, host="127.0.0.1")


async def test_channel_binding_is_used_and_needs_tls(server, postgres):
    assert await is_encrypted(server, "channel_binding=require&password=secret", user="scram")
    with pytest.raises(StoreError, match="channel binding"):
        await is_encrypted(postgres, "channel_binding=require")


async def test_the_files_at_home_are_used(server, home):
    client = AUTHORITY.issue_cert("client.test", common_name="certified")
    client.cert_chain_pems[0].write_to_path(home / ".postgresql/postgresql.crt")
    client.private_key_pem.write_to_path(key := home / ".postgresql/postgresql.key")
    key.chmod(0o600)
    assert await is_encrypted(server, "sslmode=allow", user="certified")
    trustme.CA().cert_pem.write_to_path(home / ".postgresql/root.crt")
    with pytest.raises(StoreError, match="certificate verify failed"):
        await is_encrypted(server, "sslmode=require")


async def test_a_service_file_keeps_its_protection(server, home):
    (home / ".pg_service.conf").write_text("[hooks]\nsslmode=verify-full\n")
    with pytest.raises(StoreError, match="certificate verify failed"):
        await is_encrypted(server, "service=hooks")


@pytest.mark.parametrize("query", ["", "sslmode=require", "sslmode=verify-full&sslrootcert={}"])
async def test_a_home_that_cannot_be_read_stops_nothing(server, monkeypatch, query):
    query, user = query.format(server.ca), os.geteuid()
    await is_encrypted(server, query)  # This imports what another user may not be able to read.
    with tempfile.TemporaryDirectory() as closed:
        Path(closed).chmod(0)
        monkeypatch.setenv("HOME", closed)
        os.seteuid(user or 65534)  # Root can read any directory.
        try:
            assert await is_encrypted(server, query)
        finally:
            os.seteuid(user)


@pytest.mark.parametrize(
    ("option", "variable", "why"),
    [
        ("gssencmode=require", "PGGSSENCMODE", "GSSAPI"),
        ("require_auth=scram-sha-256", "PGREQUIREAUTH", "authentication method"),
        ("channel_binding=require", "PGCHANNELBINDING", "channel binding"),
        ("channel_binding=required", "PGCHANNELBINDING", "channel_binding"),
        ("sslcertmode=require", "PGSSLCERTMODE", "certificate"),
        ("sslmode=verify-ca", "PGSSLMODE", "root certificate"),
    ],
)
async def test_a_promise_that_is_not_kept_is_refused(server, option, variable, why, monkeypatch):
    with pytest.raises(StoreError, match=why):
        await is_encrypted(server, option)
    monkeypatch.setenv(variable, option.partition("=")[2])
    with pytest.raises(StoreError, match=why):
        await is_encrypted(server, "")
