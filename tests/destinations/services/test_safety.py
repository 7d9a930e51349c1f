"""Each kind against a scripted server, for the answers that a real one does not give on demand."""

import asyncio
import json
from hashlib import md5

import pytest
from pamqp import commands
from pamqp.frame import marshal

from pombo.destinations.rabbitmq.frames import Reply
from tests.support.receiver import Receiver, certificate, hang, reply

KEY = {"access_key_id": "CANARYKEYID7Q2M4X8Z1", "secret_access_key": "CANARY/secret+9fK2mQ7"}
BLOCKS = {"sqs": KEY, "s3": KEY, "rabbitmq": {"username": "u", "password": "CANARY-9fK2mQ7"}}

every_kind = pytest.mark.parametrize("kind", BLOCKS)
aws_kinds = pytest.mark.parametrize("kind", ["sqs", "s3"])


def fields(kind, receiver, host="h.test"):
    url = receiver.url("/123456789012/orders", host)
    url = url.replace("http", "amqp", 1) if kind == "rabbitmq" else url
    return {"kind": kind, "url": url, kind: BLOCKS[kind]}


def error_of(kind, status, name, message="No."):
    as_json = json.dumps({"__type": f"com.amazonaws.sqs#{name}", "message": message})
    as_xml = f"<Error><Code>{name}</Code><Message>{message}</Message></Error>"
    return reply(status, (as_json if kind == "sqs" else as_xml).encode())


async def accept(request, writer):
    if request.method == "PUT":
        return writer.write(reply(headers={"ETag": '"1"'}))
    digest = md5(json.loads(request.body)["MessageBody"].encode()).hexdigest()
    writer.write(reply(body=json.dumps({"MD5OfMessageBody": digest}).encode()))


@pytest.fixture
async def receiver():
    async with Receiver(certificate(), default=accept) as receiver:
        yield receiver


@every_kind
async def test_a_name_with_an_unsafe_address_is_not_dialled(sending, kind):
    async with Receiver(host="127.0.0.2") as unsafe:
        sending.resolver.hosts["h.test"] = ["127.0.0.1", "127.0.0.2"]
        assert await sending.result(fields(kind, unsafe)) == ("unsafe_address", "unsafe_loopback")
        assert unsafe.connections == 0


@aws_kinds
async def test_only_the_endpoints_key_is_used(sending, receiver, kind, monkeypatch, tmp_path):
    (tmp_path / "aws").write_text("[default]\naws_access_key_id=MACHINE\naws_secret_access_key=M")
    async with Receiver() as machine:  # It stands for a metadata service, a proxy and an override.
        for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "DEFAULT_REGION"):
            monkeypatch.setenv(f"AWS_{name}", "MACHINE")
        for name in (
            "EC2_METADATA_SERVICE_ENDPOINT",
            "CONTAINER_CREDENTIALS_FULL_URI",
            "ENDPOINT_URL",
        ):
            monkeypatch.setenv(f"AWS_{name}", machine.url())
        monkeypatch.setenv("HTTPS_PROXY", machine.url())
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws"))
        receiver.script(error_of(kind, 403, "AccessDenied"))  # No other key is tried after this.
        assert (await sending.result(fields(kind, receiver)))[0] == "credentials_wrong"
        assert await sending.result(fields(kind, receiver)) == (None, None)
        assert (machine.connections, len(receiver.requests)) == (0, 2)
    for request in receiver.requests:
        assert f"Credential={KEY['access_key_id']}/" in request.headers["authorization"]
        assert "MACHINE" not in request.head


@aws_kinds
@pytest.mark.parametrize(
    ("status", "name", "message", "error"),
    [
        (400, "RequestThrottled", "", "try_again"),
        (400, "RequestTimeout", "", "try_again"),
        (503, "SlowDown", "", "try_again"),
        (403, "RequestTimeTooSkewed", "", "try_again"),
        (403, "SignatureDoesNotMatch", "Signature expired: 20300107T120000Z", "try_again"),
        (403, "SignatureDoesNotMatch", "", "credentials_wrong"),
        (400, "AccessDeniedException", "", "credentials_wrong"),
        (404, "NoSuchBucket", "", "gone"),
        (
            400,
            "QueueDoesNotExist",
            "It does not exist or you do not have access to it.",
            "credentials_wrong",
        ),
        (400, "InvalidMessageContents", "", "refused"),
        (301, "PermanentRedirect", "", "refused"),
    ],
)
async def test_an_error_is_read_by_its_name(sending, receiver, kind, status, name, message, error):
    receiver.script(error_of(kind, status, name, message))
    attempt = await sending.test(await sending.endpoint(fields(kind, receiver)))
    assert (attempt["error"], attempt["cause_detail"], attempt["status_code"]) == (
        error,
        name,
        status,
    )


@aws_kinds
@pytest.mark.parametrize("body", [b"", b"<html>Welcome</html>", b'{"MD5OfMessageBody": "00"}'])
async def test_a_200_from_something_else_is_no_delivery(sending, receiver, kind, body):
    receiver.script(reply(200, body))
    assert await sending.result(fields(kind, receiver)) == ("invalid_response", "not_the_service")


@aws_kinds
async def test_a_quoted_key_is_in_no_excerpt_cause_or_log(sending, receiver, kind):
    receiver.script(error_of(kind, 403, KEY["access_key_id"], f"Bad: {' '.join(KEY.values())}"))
    attempt = await sending.test(await sending.endpoint(fields(kind, receiver)))
    assert attempt["response_excerpt"].startswith("Bad: ***")
    assert "CANARY" not in repr([attempt, sending.logs])


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "invalid_response"),
        (marshal(commands.Basic.Ack(1), 1), "invalid_response"),
        (marshal(commands.Connection.Close(320, "Bad: CANARY-9fK2mQ7", 0, 0), 0), "try_again"),
        (
            marshal(commands.Connection.Close(530, "connection limit (1) is reached", 0, 0), 0),
            "try_again",
        ),
        (b"", "connection_error"),
    ],
    ids=["http", "early ack", "closing", "full", "silence"],
)
async def test_a_broker_that_does_not_open_delivers_nothing(sending, answer, error):
    async def greet(reader, writer):
        await reader.readexactly(8)
        writer.write(answer)
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        url = f"amqp://h.test:{server.sockets[0].getsockname()[1]}"
        new = {"kind": "rabbitmq", "url": url, "rabbitmq": BLOCKS["rabbitmq"]}
        attempt = await sending.test(await sending.endpoint(new))
    assert attempt["error"] == error
    assert "CANARY" not in repr([attempt, sending.logs])


@pytest.mark.parametrize(
    "endless",
    [b"\x01\0\0\xff\xff\xff\xff", b"\x08\0\0\0\0\0\0\xce" * 100, b"\x01\0\0\0\0\0\x01x\xce"],
)
def test_a_reply_that_is_huge_endless_or_garbled_is_given_up_at_once(endless):
    answer = Reply(1000)
    answer.feed(endless)
    assert (answer.done, answer.method, answer.keep_alive) == (True, None, False)


def test_a_reply_is_the_same_when_it_comes_a_byte_at_a_time():
    answer = Reply()
    for byte in marshal(commands.Basic.Return(312, "", "", ""), 1) + marshal(
        commands.Basic.Ack(1), 1
    ):
        assert not answer.done
        answer.feed(bytes([byte]))
    assert (answer.done, answer.keep_alive, answer.successful) == (True, True, False)


@every_kind
async def test_a_destination_that_hangs_holds_up_no_other_account(sending, receiver, kind):
    async with Receiver(default=hang) as stuck:
        await sending.endpoint(fields(kind, stuck))
        for number in range(40):
            await sending.call("POST", "/events", {"type": "a", "data": number})
        other = "/v1/accounts/other"
        await sending.api.put(other, json={})
        made = await sending.api.post(f"{other}/endpoints", json=fields("sqs", receiver))
        test = await sending.api.post(f"{other}/endpoints/{made.json()['id']}/test")
        assert test.json()["state"] == "delivered"
        assert (await sending.call("GET", ""))["usage"]["backlog"] == 40
        assert stuck.connections <= 16


@every_kind
@pytest.mark.parametrize("policy", [{"extends": "standard", "timeout": "1s"}])
async def test_a_destination_that_hangs_times_out(sending, kind):
    async with Receiver(default=hang) as stuck:
        assert (await sending.result(fields(kind, stuck)))[0] == "timeout"
