import hmac
import json
import re

import pytest
import standardwebhooks
import stripe

from pombo import PomboError

SECRET = "whsec_" + "b" * 32


@pytest.fixture
def line(account, receiver):
    """A line for an account that does not exist yet."""
    return lambda external_id, **fields: json.dumps(
        {"account": f"new-{account}", "external_id": external_id, "url": receiver.url} | fields
    )


def test_receivers_keep_verifying_as_they_did(run, pombo, account, receiver, line):
    old = {"stripe": "whsec_OldKeyUsedAsPlainText", "github": "It's a chave secreta"}
    lines = [
        line(name, url=f"{receiver.url}/{name}", secret=SECRET, envelope="none", policy="strict",
             signature={"scheme": name, "key": key})
        for name, key in old.items()
    ]  # fmt: skip
    run("endpoints", "import", "-", input="\n".join(lines))

    pombo.publish(f"new-{account}", "t", {"id": "evt_1", "object": "event", "note": "ação"})
    requests = {request.path: request for request in (receiver.next(), receiver.next())}

    _, _, headers, body = requests["/stripe"]
    event = stripe.Webhook.construct_event(body, headers["stripe-signature"], old["stripe"])
    assert event.id == "evt_1"
    with pytest.raises(stripe.SignatureVerificationError):
        stripe.Webhook.construct_event(body, headers["stripe-signature"], SECRET)
    _, _, headers, body = requests["/github"]
    digest = hmac.new(old["github"].encode(), body, "sha256").hexdigest()
    assert headers["x-hub-signature-256"] == f"sha256={digest}"
    standardwebhooks.Webhook(SECRET).verify(body, headers)


def test_an_import_keeps_states_and_is_safe_to_repeat(run, pombo, account, line):
    lines = [line("1", account_name="New"), line("2", state="PAUSED "), line("3", state="disabled")]
    run("endpoints", "import", "-", input="\n".join(lines[:2]))
    [again] = run.json("endpoints", "import", "-", input="\n".join(lines))
    assert [again[k] for k in ("accounts_created", "endpoints_created", "already_there")] == [
        0,
        1,
        2,
    ]
    states = {each.external_id: each.state for each in pombo.list_endpoints(f"new-{account}")}
    assert states == {"1": "active", "2": "paused", "3": "disabled"}
    assert pombo.get_account(f"new-{account}").name == "New"


def test_an_existing_account_is_left_as_it_is(run, pombo, account, line):
    run("endpoints", "import", "-", input=line("1", account=account, policy="strict"))
    assert pombo.get_account(account).policy == "simple"


def test_a_dry_run_changes_nothing_and_names_the_lines_that_the_import_does(
    run, service, pombo, account, line
):
    bad = {
        line("a", url="ftp://127.0.0.1"): "invalid_url",
        line("b", secret="CANARY"): "`secret`",
        line("c", headers={"Host": "x"}): "`headers`",
        line("d", environment="moon"): "environment",
        line("e", signature={"scheme": "nope", "key": "CANARY"}): "signature",
        line("f", state="enabled"): "state",
        line(None): "external_id",
        line("0"): "line 1 has the same",
        line("sixth"): "endpoint_limit",
    }
    text = "\n".join([*(line(str(n), policy="strict") for n in range(5)), *bad])
    run.env["POMBO_DEV"] = "true"

    def summary(*flags):
        result = run("endpoints", "import", "-", "--json", *flags, input=text, exits=1)
        named = dict(re.findall(r"(?m)^line (\d+): (.*)", result.stderr))
        for number, cause in enumerate(bad.values(), 6):
            assert cause in named[str(number)]
        assert "CANARY" not in result.output
        return json.loads(result.stdout)

    foreseen = summary("--dry-run", "--config", service.directory / "pombo.toml")
    with pytest.raises(PomboError, match="not_found"):
        pombo.get_account(f"new-{account}")
    assert summary() == foreseen | {"dry_run": False}
    assert (foreseen["endpoints_created"], foreseen["bad_lines"]) == (5, len(bad))


def test_a_wrong_key_stops_the_import_at_once(run, line):
    text = f"{line('1')}\n{line('2')}"
    result = run("endpoints", "import", "-", "--api-key", "wrong", input=text, exits=1)
    assert "Stopped in lines 1 to 2" in result.stderr
    assert result.stderr.count("unauthorized") == 1


def test_an_imported_receiver_is_not_challenged_unless_its_line_says_so(run, pombo, account, line):
    lines = [line("old", policy="strict"), line("new", challenge=True)]
    run("endpoints", "import", "-", input="\n".join(lines))
    tests = {
        each.external_id: pombo.test_endpoint(each.account, each.id)
        for each in pombo.list_endpoints(f"new-{account}")
    }
    assert (tests["old"].state, tests["new"].reason) == ("delivered", "challenge_mismatch")
