"""An endpoint's kind and its blocks, through the commands and so through the client."""

import pytest


@pytest.mark.parametrize("kind", ["sqs", "s3"])
def test_a_key_is_read_from_a_file_and_kept_by_an_edit(run, account, receiver, tmp_path, kind):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfCANARY\r\n")
    key = "--set", f"{kind}.access_key_id=ID", "--set", f"{kind}.secret_access_key=@{tmp_path}/key"
    url = f"{receiver.url}/123456789012/orders"
    [made] = run.json("endpoints", "create", account, url, "--kind", kind, *key)
    [now] = run.json("endpoints", "update", account, made["id"], "--set", f"{kind}.region=auto")
    assert now[kind] == {"access_key_id": "ID", "secret_access_key": "***", "region": "auto"}
    assert "CANARY" not in run("endpoints", "show", account, made["id"]).output

    # The receiver answers 200, but not as a queue or a bucket does.
    assert "invalid_response" in run("endpoints", "test", account, made["id"], exits=1).output
    assert f"/auto/{kind}/aws4_request" in receiver.next().headers["authorization"]


def test_a_setting_that_is_missing_or_misspelt_is_named(run, account):
    create = "endpoints", "create", account, "amqp://127.0.0.1:1", "--kind", "rabbitmq"
    assert "needs these settings" in run(*create, exits=1).stderr
    assert "password" in run(*create, "--set", "rabbitmq.username=u", exits=1).stderr
    misspelt = run(*create, "--set", "rabbit.password=CANARY", exits=2).stderr
    assert "BLOCK.FIELD=VALUE" in misspelt
    assert "CANARY" not in misspelt
