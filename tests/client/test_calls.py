import dataclasses
import inspect
import json
import pickle
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import pydantic
import pytest

from pombo import AsyncPombo, Pombo, PomboError, models
from tests.support.using import ended

LONG_AGO = datetime(2020, 1, 2, 3, 4, 5, tzinfo=UTC)


class Customer(pydantic.BaseModel):
    full_name: str = pydantic.Field(alias="fullName")
    extra: Any = None


@dataclasses.dataclass
class Invoice:
    id: UUID
    total: Any
    due: datetime
    customer: Customer


def test_python_values_arrive_as_json(pombo, account, endpoint, receiver):
    invoice = Invoice(UUID(int=1), Decimal("1.10"), LONG_AGO, Customer(fullName="Conceição"))
    event = pombo.publish(account, "invoice.paid", invoice)
    request = receiver.next()
    assert request.headers["webhook-id"] == event.id
    assert json.loads(request.body) == {
        "id": "00000000-0000-0000-0000-000000000001",
        "total": "1.10",
        "due": "2020-01-02T03:04:05Z",
        "customer": {"fullName": "Conceição", "extra": None},
    }


def test_bytes_arrive_untouched(pombo, account, endpoint, receiver):
    data = b'{"z":1, "a":1.10,\n"n":1e308,"id":9007199254740993,"s":"\\u00e7"}'
    pombo.publish(account, "raw", data)
    assert receiver.next().body == data
    pombo.publish_batch([{"account": account, "type": "raw", "data": data}])
    assert receiver.next().body == data


@pytest.mark.parametrize(
    "data",
    [
        float("nan"),
        {"deep": [{"x": float("-inf")}]},
        Customer(fullName="x", extra=float("nan")),
        Invoice(UUID(int=1), float("inf"), LONG_AGO, Customer(fullName="x")),
        b"NaN",
        b'1,"environment":"sandbox"',
    ],
)
def test_data_that_is_not_json_is_refused_and_nothing_is_sent(pombo, account, data):
    with pytest.raises(ValueError, match="JSON"):
        pombo.publish(account, "bad", data)
    assert list(pombo.list_events(account)) == []


def test_a_refusal_carries_its_code_even_through_a_pickle(pombo):
    with pytest.raises(PomboError) as raised:
        pombo.publish("nobody", "a", {})
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.code, error.status) == ("not_found", 404)
    assert error.detail in str(error)


def test_a_key_of_the_callers_own_is_kept(pombo, account):
    first = pombo.publish(account, "a", 1, idempotency_key="k")
    assert pombo.publish(account, "a", 1, idempotency_key="k").id == first.id
    assert pombo.publish(account, "a", 1).id != first.id


def test_a_bad_event_in_a_batch_fails_alone(pombo, account):
    good, bad = pombo.publish_batch({"account": a, "type": "t", "data": 1} for a in (account, "no"))
    assert isinstance(good, models.Published)
    assert bad.error.code == "not_found"


def test_a_list_runs_over_its_pages_and_stops_at_the_limit(pombo, account):
    events = pombo.publish_batch({"account": account, "type": "t", "data": n} for n in range(700))
    newest_first = [event.id for event in reversed(events)]
    assert [event.id for event in pombo.list_events(account, since=LONG_AGO)] == newest_first
    assert [event.id for event in pombo.list_events(account, limit=501)] == newest_first[:501]
    assert list(pombo.list_events(account, until=LONG_AGO)) == []


async def test_the_async_client_has_the_same_calls(service, account):
    async with AsyncPombo(service.url, service.api_key, trust_env=False) as pombo:
        event = await pombo.publish(account, "t", {})
        assert [each.id async for each in pombo.list_events(account)] == [event.id]
        with pytest.raises(PomboError, match="not_found"):
            await pombo.get_account("nobody")


def test_an_id_cannot_lead_to_another_route(pombo, account, endpoint):
    with pytest.raises(PomboError, match="not_found"):
        pombo.delete_endpoint(account, "..")
    with pytest.raises(ValueError, match="slash"):
        pombo.delete_account(f"{account}/endpoints/{endpoint.id}")
    assert pombo.get_endpoint(account, endpoint.id).id == endpoint.id


@pytest.mark.parametrize("odd", ["auth0|a+b@c.test:1", ".."])
def test_any_valid_account_id_works(pombo, odd):
    assert pombo.put_account(odd).id == odd
    assert pombo.publish(odd, "t", 1).type == "t"


def test_an_update_tells_none_from_left_out(pombo, account, receiver):
    made = pombo.create_endpoint(account, receiver.url, event_types=["a"], description="Kept")
    changed = pombo.update_endpoint(account, made.id, event_types=None)
    assert (changed.event_types, changed.description) == (None, "Kept")


def test_a_missed_event_is_recovered(pombo, account, endpoint, receiver):
    receiver.respond(400)
    [delivery] = pombo.publish(account, "t", 1).deliveries
    assert ended(pombo, account, delivery).reason == "rejected"
    since = delivery.created_at - timedelta(seconds=1)
    assert pombo.recover(account, endpoint.id, since=since, dry_run=True).remaining == 1
    assert pombo.recover(account, endpoint.id, since=since, reasons=["rejected"]).queued == 1


def test_single_policies_and_event_types_are_fetched_by_name(pombo):
    assert pombo.get_policy("quick").schedule[0] == "200ms"
    pombo.put_event_type("orders/paid", example={"id": 1})
    assert bytes(pombo.get_event_type("orders/paid").example) == b'{"id":1}'


def test_there_is_a_call_for_every_operation_of_the_api(service):
    class Recorder(Pombo):
        def _send(self, request):
            return request.method, request.path

        _stream = _send

        def _walk(self, pages):
            return self._send(pages.next_request())

    def shape(path):
        return "/".join("1" if "{" in part else part for part in path.split("/"))

    covered = set()
    with Recorder(service.url, "unused") as recorder:
        for name, method in inspect.getmembers(recorder, lambda m: hasattr(m, "__wrapped__")):
            parameters = inspect.signature(method).parameters.values()
            needed = [p.name for p in parameters if p.default is p.empty and p.name != "fields"]
            covered.add(method(**dict.fromkeys(needed, [] if name == "publish_batch" else "1")))
    paths = service.http.get("/openapi.json").json()["paths"]
    assert covered == {
        (method.upper(), shape(path))
        for path, operations in paths.items()
        for method in operations
        if path.startswith("/v1/")
    }


def loaded_by(code):
    script = f"import sys; {code}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_the_client_loads_nothing_of_the_server():
    loaded = loaded_by("from pombo import Pombo; Pombo('http://127.0.0.1:1', 'k')")
    ours = {name.split(".")[1] for name in loaded if name.startswith("pombo.")}
    assert ours == {"client", "models"}
    assert not loaded & {"starlette", "uvicorn", "apsw", "asyncpg", "cryptography"}


def test_httpx_is_not_loaded_until_a_client_is_made():
    assert "httpx" not in loaded_by("import pombo.cli; from pombo import AsyncPombo, Pombo")


def test_mypy_knows_the_exact_types_of_both_clients(tmp_path):
    (tmp_path / "use.py").write_text("""
from collections.abc import Iterator
from typing import assert_type
from pombo import AsyncPombo, Pombo
from pombo.models import Event, Published

async def use(blocking: Pombo, awaited: AsyncPombo) -> None:
    assert_type(blocking.publish("a", "t", {}), Published)
    assert_type(await awaited.publish("a", "t", {}), Published)
    assert_type(blocking.list_events("a"), Iterator[Event])
    async for event in awaited.list_events("a"):
        assert_type(event, Event)
    # Strict mode fails on an ignore that hides nothing, so each of these must be an error.
    blocking.publish("a", "t")  # type: ignore[call-arg]
    await awaited.create_endpoint("a", "u", ordered="yes")  # type: ignore[arg-type]
    awaited.publish("a", "t", {})  # type: ignore[unused-coroutine]
""")
    command = [sys.executable, "-m", "mypy", "--strict", tmp_path / "use.py"]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
