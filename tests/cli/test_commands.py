import os
import subprocess
import sys

import pytest

from pombo import Pombo, PomboError
from tests.support.service import Process, Service
from tests.support.using import ended, eventually

NASTY = "\x1b]0;title\x07\x9b2J[bold]red[/bold]\nsecond\u202e"


def test_an_account_is_created_changed_listed_and_deleted(run):
    run("accounts", "put", "shop", "--name", "Shop", "--policy", "strict")
    [changed] = run.json("accounts", "put", "shop", "--envelope", "NONE")
    assert (changed["name"], changed["policy"], changed["envelope"]) == ("Shop", "strict", "none")
    assert run("accounts", "list").stdout.splitlines()[1].split()[:2] == ["shop", "strict"]
    run("accounts", "delete", "shop", input="n\n", exits=1)
    run("accounts", "show", "shop")
    run("accounts", "delete", "shop", "--yes")
    assert "(not_found)" in run("accounts", "show", "shop", exits=1).stderr


def test_an_endpoint_goes_through_its_life(run, account, receiver):
    options = ["--type", "a.*", "--filter", '{"n": [1]}', "--header", "X-Team: a:b"]
    [made] = run.json("endpoints", "create", account, receiver.url, *options)
    it = account, made["id"]
    assert (made["event_types"], made["filter"]) == (["a.*"], {"n": [1]})
    assert "delivered" in run("endpoints", "test", *it).stdout
    assert receiver.next().headers["x-team"] == "a:b"

    [changed] = run.json("endpoints", "update", *it, "--clear", "filter", "--ordered")
    assert (changed["event_types"], changed["filter"], changed["ordered"]) == (["a.*"], None, True)
    run("endpoints", "pause", *it)
    assert run.json("endpoints", "list", account, "--state", "active") == []
    assert made["id"] in run("endpoints", "list", "--state", "paused").stdout
    run("endpoints", "activate", *it)
    assert run.json("endpoints", "show", *it)[0]["state"] == "active"

    rotated = run("endpoints", "rotate", *it, "--grace", "0s").stdout
    assert run("endpoints", "secret", *it).stdout == rotated != f"{made['secret']}\n"
    receiver.respond(500)
    run("endpoints", "test", *it, exits=1)
    receiver.answer = lambda request: None
    assert "without answering" in run("endpoints", "test", *it, exits=1).stdout
    run("endpoints", "delete", *it, "--yes")
    assert run("endpoints", "list", account).stdout == "None.\n"


def test_a_failed_delivery_is_found_resent_and_recovered(run, pombo, account, endpoint, receiver):
    receiver.respond(400, b"unknown customer")
    first, _ = (ended(pombo, account, pombo.publish(account, "t", n).deliveries[0]) for n in (1, 2))
    failed = run.json("deliveries", "list", account, endpoint.id, "--state", "failed")
    assert [each["reason"] for each in failed] == ["rejected", "rejected"]
    assert "unknown customer" in run("deliveries", "show", account, first.id).stdout

    receiver.respond(200)
    assert run.json("deliveries", "resend", account, first.id)[0]["trigger"] == "resend"
    recover = "deliveries", "recover", account, endpoint.id, "--since", "1h"
    assert run(*recover, "--dry-run").stdout == "Would resend 1.\n"
    done = {"remaining": 0, "next_since": None}
    assert run.json(*recover, "--reason", "expired") == [{"queued": 0, **done}]
    assert run.json(*recover) == [{"queued": 1, **done}]


def test_a_list_says_when_there_is_more(run, pombo, account):
    pombo.publish_batch({"account": account, "type": "t", "data": n} for n in range(51))
    cut = run("events", "list", account, "--json")
    assert len(cut.stdout.splitlines()) == 50 and "--all" in cut.stderr
    assert run("events", "list", account, "--limit", 51).stderr == ""
    assert len(run.json("events", "list", account, "--all")) == 51


def test_an_events_body_is_shown_until_it_is_erased(run, pombo, account):
    event = pombo.publish(account, "t", b'{"n":1.10}')
    assert '{"n":1.10}' in run("events", "show", account, event.id).stdout
    run("events", "delete", account, event.id, "--yes")
    assert pombo.get_event(account, event.id).body is None


def test_other_peoples_text_cannot_drive_the_terminal(run, pombo, account, endpoint, receiver):
    pombo.update_endpoint(account, endpoint.id, description=NASTY)
    receiver.respond(400, NASTY.encode())
    delivery = ended(pombo, account, pombo.publish(account, "t", 1).deliveries[0])
    for command in (
        ["endpoints", "show", account, endpoint.id],
        ["deliveries", "show", account, delivery.id],
    ):
        for flags in ([], ["--json"]):
            shown = run(*command, *flags, color=True).stdout
            assert "[bold]red[/bold]" in shown
            assert not any(part in shown for part in ("\x1b]", "\x07", "\x9b", "\nsec", "\u202e"))
    assert run.json("endpoints", "show", account, endpoint.id)[0]["description"] == NASTY


@pytest.mark.parametrize(("text", "hint"), [("2026-03-01", "time zone"), ("1/2/2026", "2h")])
def test_an_ambiguous_time_is_refused(run, text, hint):
    assert hint in run("events", "list", "a", "--since", text, exits=2).stderr


def test_a_portal_link_is_printed_alone_and_can_be_revoked(run, service, account):
    assert run("portal", "link", account, "--locale", "pt-br").stdout.startswith(service.url)
    assert run.json("portal", "revoke", account) == [{"revoked": account}]


def test_a_key_works_until_it_is_revoked(run, service, account):
    key = run("keys", "create", "billing", "--scope", "publish").stdout.strip()
    [listed] = run.json("keys", "list")
    with Pombo(service.url, key, trust_env=False) as publisher:
        publisher.publish(account, "t", 1)
        run("keys", "revoke", listed["id"])
        with pytest.raises(PomboError, match="unauthorized"):
            publisher.publish(account, "t", 1)


def test_an_event_type_takes_its_schema_from_a_file(run, account, tmp_path):
    (tmp_path / "schema.json").write_bytes(b'\xef\xbb\xbf{\r\n"required": ["id"]\r\n}\r\n')
    run("event-types", "put", "a/b", "--schema", tmp_path / "schema.json", "--enforce")
    assert run.json("event-types", "show", "a/b")[0]["schema"] == {"required": ["id"]}
    assert "schema_mismatch" in run("publish", account, "a/b", "{}", exits=1).stderr
    run("event-types", "delete", "a/b")
    assert "a/b" not in run("event-types", "list").stdout


def test_outbox_rejects_are_listed_and_discarded(run_alone, postgres, postgres_url):
    with Service("--dev", database=postgres_url) as service:
        run_alone.env |= {"POMBO_URL": service.url, "POMBO_API_KEY": service.api_key}
        insert = "INSERT INTO pombo.outbox (account, type, data) VALUES ('nobody', 't', '[1]')"
        postgres.sql(insert, postgres_url)
        [reject] = eventually(lambda: run_alone.json("outbox", "rejects"))
        assert (reject["account"], reject["code"]) == ("nobody", "not_found")
        assert reject["detail"] in run_alone("outbox", "rejects").stdout
        run_alone("outbox", "discard", reject["id"])
        assert run_alone("outbox", "rejects").stdout == "None.\n"
        assert "(not_found)" in run_alone("outbox", "discard", reject["id"], exits=1).stderr


def test_tail_prints_each_attempt_once(service, pombo, account, endpoint):
    with Process("tail", account, "--data-dir", service.data_dir) as tail:
        tail.expect("Following")
        for name in ("first.event", "second.event"):
            pombo.publish(account, name, 1)
            assert "delivered" in tail.expect(name)
        assert tail.output.count("first.event") == 1


def test_a_cause_reaches_the_client_tail_and_the_log(service, pombo, account, endpoint, receiver):
    sentence = "The server closed the connection without answering."
    receiver.answer = lambda request: None
    with Process("tail", account, "--data-dir", service.data_dir) as tail:
        tail.expect("Following")
        [delivery] = pombo.publish(account, "t", 1).deliveries
        assert sentence in tail.expect(delivery.id)
    attempt = pombo.get_delivery(account, delivery.id).attempts[0]
    assert (attempt.cause, attempt.cause_code) == (sentence, "closed_without_answer")
    assert sentence in service.process.expect(delivery.id)


def test_a_policy_comes_from_the_server(run):
    shown = [line.split() for line in run("policy", "show", "quick").stdout.splitlines()]
    assert ["3", "400ms", "200ms"] in shown
    assert ["410", "fail,", "and", "disable", "the", "endpoint"] in shown


def test_a_policy_can_be_shown_with_no_server(run_alone, tmp_path):
    assert "2h36m" in run_alone("policy", "show", "simple").stdout
    assert "strict, simple" in run_alone("policy", "show", "mine", exits=1).stderr
    (tmp_path / "pombo.toml").write_text('[policies.mine]\nextends = "strict"\nwindow = "48h"')
    [mine] = run_alone.json("policy", "show", "mine", "--config", tmp_path / "pombo.toml")
    assert mine["window"] == "2d"


def test_the_local_key_goes_to_no_other_server(run, receiver):
    assert "--api-key" in run("accounts", "list", "--url", receiver.url, exits=1).stderr
    run.env |= {"http_proxy": receiver.url, "no_proxy": "", "NO_PROXY": ""}
    run("accounts", "list")
    assert receiver.requests == []


def test_flags_reach_a_server_that_is_not_local(run_alone, service, account):
    assert "pombo serve" in run_alone("accounts", "list", exits=1).stderr
    run_alone("accounts", "show", account, "--url", service.url, "--api-key", service.api_key)


def test_bash_completes_commands_and_values():
    script = """
        eval "$(pombo completion bash)"
        COMP_WORDS=(pombo endpoints list --state pa) COMP_CWORD=4
        _pombo_completion pombo; echo "${COMPREPLY[@]}"
    """
    path = f"{sys.prefix}/bin:{os.environ['PATH']}"
    output = subprocess.check_output(["bash", "-c", script], env=os.environ | {"PATH": path})
    assert output == b"paused\n"


def test_help_loads_nothing_heavy():
    script = """
import sys
from pombo.cli import COMMANDS, main
for name in COMMANDS:
    main([name, "--help"], standalone_mode=False)
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1]
    assert not set(loaded.split()) & {"httpx", "rich", "starlette", "pombo.engine"}


@pytest.mark.parametrize(
    ("name", "unsafe", "disable_after"),
    [("standard", "retry", "5d"), ("strict", "fail, and pause the endpoint", "never")],
)
def test_a_policy_says_what_stops_an_endpoint(run_alone, name, unsafe, disable_after):
    shown = run_alone("policy", "show", name).stdout.splitlines()
    rows = [" ".join(line.split()) for line in shown]
    assert {f"unsafe address {unsafe}", f"disable_after {disable_after}"} <= set(rows)
