"""Channels, metadata, rates and key types, through the commands and so through the client."""

import json

from pombo.receiver import verify


def test_an_accounts_settings_are_set_kept_and_cleared(run, account):
    def put(*flags):
        [shown] = run.json("accounts", "put", account, *flags)
        return shown["metadata"], shown["rate_per_second"], shown["svix_headers"]

    flags = "--metadata", "a=b=c", "--rate-per-second", 5, "--svix-headers"
    assert put(*flags) == put() == ({"a": "b=c"}, 5, True)
    cleared = put("--clear", "metadata", "--clear", "rate_per_second", "--no-svix-headers")
    assert cleared == ({}, None, False)


def test_an_endpoint_is_found_and_gets_the_events_of_its_channel(run, account, receiver):
    flags = "--channel", "eu", "--external-id", account, "--key-type", "ed25519"
    [made] = run.json("endpoints", "create", account, receiver.url, *flags)
    for scope in ([account], []):
        found = run.json("endpoints", "list", *scope, "--external-id", account)
        assert [each["id"] for each in found] == [made["id"]]

    run("publish", account, "t", "1", "--channel", "us")
    line = {"account": account, "type": "t", "data": 2, "channels": ["eu"]}
    run("publish", "--file", "-", input=json.dumps(line))
    arrived = receiver.next()
    assert verify(arrived.body, arrived.headers, made["secret"]).data == 2

    flags = "--clear", "channels", "--rate-per-second", 9, "--metadata", "k=v"
    [now] = run.json("endpoints", "update", account, made["id"], *flags)
    assert (now["channels"], now["rate_per_second"], now["metadata"]) == (None, 9, {"k": "v"})
    rotated = run("endpoints", "rotate", account, made["id"], "--key-type", "hmac")
    assert rotated.stdout.startswith("whsec_")


def test_a_links_lifetime_reaches_the_server(run, account):
    assert "1s to 7d" in run("portal", "link", account, "--expires-in", "8d", exits=1).stderr


def test_the_listener_takes_no_private_key(run_alone):
    assert "public key" in run_alone("listen", "--secret", "whsk_" + "A" * 43, exits=2).stderr
