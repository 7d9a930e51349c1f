import asyncio
import json
import signal
import socket
import stat
from asyncio import to_thread
from contextlib import closing

import apsw
import httpx
import pytest

from tests.support.nodes import eventually
from tests.support.receiver import Receiver, drop, hang, reply
from tests.support.service import Exited, Process, Service

QUICK = """
default_policy = "quick"
[policies.quick]
extends = "simple"
schedule = ["50ms"]
timeout = "2s"
"""


def add_endpoint(service, url):
    service.http.put("/v1/accounts/acme", json={}).raise_for_status()
    answer = service.http.post("/v1/accounts/acme/endpoints", json={"url": url, "verified": True})
    return answer.raise_for_status().json()


def publish(service):
    answer = service.http.post("/v1/accounts/acme/events", json={"type": "a.b", "data": {}})
    return answer.raise_for_status().json()["deliveries"][0]["id"]


def statuses(service, delivery_id):
    delivery = service.http.get(f"/v1/accounts/acme/deliveries/{delivery_id}").json()
    return delivery["state"], [attempt["status_code"] for attempt in delivery["attempts"]]


def refusal(start):
    """The one line that a refused start prints."""
    with pytest.raises(Exited) as caught:
        start()
    (line,) = caught.value.output.splitlines()
    assert caught.value.code == 1
    return line


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_it_serves_until_a_signal_and_leaves_its_url_meanwhile(number):
    with Service() as service:
        assert (service.data_dir / "url").read_text() == f"{service.url}\n"
        assert service.http.get("/v1/accounts").status_code == 200
        assert "server" not in service.http.get("/readyz").raise_for_status().headers
        service.process.signal(number)
        assert service.process.wait() == 0
        assert not (service.data_dir / "url").exists()
        assert json.loads(service.process.lines[-1])["event"] == "stopped"


def test_the_data_is_for_its_owner_alone_even_in_an_open_directory(tmp_path):
    tmp_path.chmod(0o755)
    with Service(data_dir=tmp_path):
        assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}


async def test_sigterm_lets_an_attempt_finish_and_starts_no_other():
    release = asyncio.Event()

    async def held(request, writer):
        await release.wait()
        writer.write(reply(201))

    async with Receiver() as receiver:
        # The one slot of `strict` keeps the second event waiting.
        with Service("--dev", config='default_policy = "strict"') as service:
            receiver.script(held)
            endpoint = add_endpoint(service, receiver.url())
            in_flight, _ = publish(service), publish(service)
            first = await receiver.next()
            service.process.signal(signal.SIGTERM)
            await to_thread(service.process.expect, "stopping")
            release.set()
            assert await to_thread(service.process.wait) == 0
            assert len(receiver.requests) == 1

            service.start()
            second = await receiver.next()
            second.verify(endpoint["secret"])
            assert second.headers["webhook-id"] != first.headers["webhook-id"]
            assert statuses(service, in_flight) == ("delivered", [201])


def test_sigterm_lets_a_request_in_progress_be_answered():
    with Service() as service, socket.create_connection(("127.0.0.1", service.port), 30) as client:
        client.sendall(
            f"PUT /v1/accounts/acme HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer {service.api_key}"
            "\r\nContent-Type: application/json\r\nContent-Length: 2"
            "\r\nExpect: 100-continue\r\n\r\n".encode()
        )
        assert client.recv(1024).startswith(b"HTTP/1.1 100")
        service.process.signal(signal.SIGTERM)
        service.process.expect("stopping")
        client.sendall(b"{}")
        assert client.recv(1024).startswith(b"HTTP/1.1 201")
        assert service.process.wait() == 0


async def test_a_second_interrupt_does_not_wait_for_attempts():
    async with Receiver(default=hang) as receiver:
        with Service("--dev") as service:
            add_endpoint(service, receiver.url())
            publish(service)
            await receiver.next()
            service.process.signal(signal.SIGINT)
            service.process.expect("stopping")
            service.process.signal(signal.SIGINT)
            assert service.process.wait() == -signal.SIGINT


async def test_no_log_line_holds_a_key_or_more_of_a_url_than_its_origin():
    async with Receiver() as receiver:
        with Service("--dev", config=QUICK) as service:
            receiver.script(drop, b"garbage\r\n\r\n")
            url = receiver.url("/CANARY?token=CANARY").replace("://", "://u:CANARY@")
            endpoint = add_endpoint(service, url)
            publish(service)
            await receiver.next()
            await receiver.next()
            service.http.get("/CANARY?token=CANARY")
            await to_thread(service.stop)
            assert all(json.loads(line)["level"] for line in service.process.lines)
            secret_key = (service.data_dir / "secret_key").read_text().strip()
            for secret in ("CANARY", service.api_key, secret_key, endpoint["secret"]):
                assert secret not in service.logs


async def test_a_low_open_file_limit_slows_attempts_and_fails_none():
    events, open_files = 300, 128

    async def slow(request, writer):
        await asyncio.sleep(0.05)
        writer.write(reply())

    config = QUICK + f"endpoint_concurrency = {events}\naccount_concurrency = {events}"
    async with Receiver(default=slow) as receiver:
        with Service("--dev", config=config, open_files=f"-n {open_files}") as service:
            add_endpoint(service, receiver.url())
            batch = {"events": [{"account": "acme", "type": "a.b", "data": {}}] * events}
            results = service.http.post("/v1/events/batch", json=batch).json()["results"]
            for _ in range(events):
                await receiver.next()
            assert await to_thread(service.stop) == 0
            service.start()
            for result in results:
                assert statuses(service, result["deliveries"][0]["id"]) == ("delivered", [200])


def test_a_second_server_on_the_same_file_is_refused_and_disturbs_nothing():
    with Service() as first:
        assert "pombo.db" in refusal(Service(data_dir=first.data_dir).__enter__)
        assert (first.data_dir / "url").read_text() == f"{first.url}\n"
        assert first.http.put("/v1/accounts/acme", json={}).status_code == 201


def test_a_killed_server_starts_again_with_its_data_and_key():
    with Service() as service:
        key = service.api_key
        service.http.put("/v1/accounts/acme", json={})
        service.kill()
        assert service.start().api_key == key
        assert service.http.get("/v1/accounts/acme").status_code == 200


def test_a_wrong_secret_key_stops_the_start():
    with Service() as service:
        service.stop()
        service.env["POMBO_SECRET_KEY"] = "x" * 32
        assert "POMBO_SECRET_KEY" in refusal(service.start)


def test_a_database_newer_than_the_program_is_refused():
    with Service() as service:
        service.stop()
        with closing(apsw.Connection(str(service.data_dir / "pombo.db"))) as database:
            database.execute("UPDATE facts SET value = '999' WHERE name = 'version'")
        assert "newer" in refusal(service.start)


def test_a_file_that_is_not_a_database_is_named():
    with Service() as service:
        service.stop()
        (service.data_dir / "pombo.db").write_text("not a database" * 100)
        assert "pombo.db" in refusal(service.start)


def test_an_account_whose_policy_is_gone_stops_the_start():
    with Service(config=QUICK) as service:
        service.http.put("/v1/accounts/acme", json={})
        service.stop()
        service.config = ""
        assert "pombo.toml: policies.quick " in refusal(service.start)


def test_a_busy_port_is_named_before_anything_is_created(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with Process("serve", "--port", port, cwd=tmp_path) as process:
            line = refusal(lambda: process.expect("listening"))
    assert f"Cannot listen on 127.0.0.1:{port}: Address already in use." in line
    assert not list(tmp_path.iterdir())


def test_bad_configuration_is_one_line_with_no_escape_sequence():
    line = refusal(Service(config='"\\u001b[2J\\n" = 1').__enter__)
    assert "pombo.toml: " in line
    assert "unknown key" in line
    assert "\x1b" not in line


def test_without_dev_a_loopback_endpoint_is_refused():
    with Service() as service, pytest.raises(httpx.HTTPStatusError) as caught:
        add_endpoint(service, f"https://127.0.0.1:{service.port}/")
    assert caught.value.response.json()["code"] == "unsafe_address"


async def test_after_sigterm_a_node_is_unready_but_takes_publishes_for_the_delay():
    with Service("--shutdown-delay=5m") as service:
        service.http.put("/v1/accounts/acme", json={}).raise_for_status()
        service.process.signal(signal.SIGTERM)
        await eventually(lambda: service.http.get("/readyz").status_code == 503)
        answer = service.http.post("/v1/accounts/acme/events", json={"type": "a", "data": 1})
        assert (answer.status_code, answer.headers["connection"]) == (202, "close")
