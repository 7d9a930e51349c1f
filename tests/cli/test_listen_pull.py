import pytest

from pombo.receiver import verify
from tests.support.service import Process
from tests.support.using import ended, eventually, stub


@pytest.fixture
def pulled(pombo, account):
    return pombo.create_endpoint(account, kind="pull")


def listening(service, *flags, **env):
    return Process("listen", "--pull", "--data-dir", service.data_dir, *flags, env=env)


def test_it_forwards_signed_webhooks_and_reports_each_local_answer(
    service, pombo, account, pulled, receiver
):
    token = pombo.create_token(account, pulled.id).token
    with listening(service, "--forward-to", receiver.url, POMBO_PULL_TOKEN=token) as listener:
        [delivery] = pombo.publish(account, "invoice.paid", {"total": "é"}).deliveries
        request = receiver.next()
        assert verify(request.body, request.headers, pulled.secret).data == {"total": "é"}
        assert request.headers["content-type"] == "application/json"
        assert ended(pombo, account, delivery).state == "delivered"

        receiver.respond(404)
        [delivery] = pombo.publish(account, "invoice.paid", {}).deliveries
        assert [each.status_code for each in ended(pombo, account, delivery).attempts] == [404]

        receiver.answer = lambda request: None
        [delivery] = pombo.publish(account, "invoice.paid", {}).deliveries
        [attempt] = eventually(lambda: pombo.get_delivery(account, delivery.id).attempts)
        assert (attempt.error, attempt.cause_code) == ("try_again", "consumer_failed")
        assert listener.stop() == 0
    assert "was not forwarded" in listener.output and token not in listener.output


def test_with_an_account_it_registers_itself_and_a_later_run_gets_what_waited(
    service, pombo, account
):
    pombo.put_account(account, policy="strict")
    with listening(service, "--account", account) as listener:
        listener.expect("Answering")
        assert listener.stop() == 0
    [endpoint] = pombo.list_endpoints(account)
    assert (endpoint.state, list(pombo.list_tokens(account, endpoint.id))) == ("active", [])
    [delivery] = pombo.publish(account, "invoice.paid", {}).deliveries
    with stub() as app, listening(service, "--account", account, "--forward-to", app.url):
        assert ended(pombo, account, delivery).state == "delivered"
        assert [each.headers["webhook-id"] for each in app.requests] == [delivery.event_id]


def test_tokens_are_managed_by_command_and_a_revoked_one_ends_the_listener(service, run, account):
    [endpoint] = run.json("endpoints", "create", account, "--kind", "pull")
    own = account, endpoint["id"]
    token = run("endpoints", "tokens", "create", *own, "--name", "laptop").stdout.strip()
    [listed] = run.json("endpoints", "tokens", "list", *own)
    assert listed["name"] == "laptop"
    run("endpoints", "tokens", "revoke", *own, listed["id"])
    with listening(service, "--token", token) as listener:
        assert listener.wait() == 1
    assert "valid token" in listener.output and "Traceback" not in listener.output


@pytest.mark.parametrize(
    "flags",
    [
        ["--pull"],
        ["--forward-to", "http://127.0.0.1:1/"],
        ["--pull", "--token", "t", "--port", "1"],
        ["--pull", "--token", "t", "--account", "a"],
    ],
)
def test_flags_that_do_not_go_together_are_refused(run_alone, flags):
    assert "--" in run_alone("listen", *flags, exits=2).stderr.splitlines()[-1]
