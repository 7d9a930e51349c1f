"""`pombo import svix` reads a stand-in for Svix, which gives one item on each page of a list."""

import json
import uuid
from urllib.parse import parse_qsl, urlsplit

import pytest

from pombo.cli.from_svix import reader
from tests.support.using import stub

SECRET = "whsec_" + "a" * 32
TOKEN = "svix-token"


class Source:
    """One application with one endpoint, and one event type. Their names are new in each test."""

    def __init__(self, receiver):
        self.uid = f"uid-{uuid.uuid4().hex}"
        self.url = f"{receiver.url}/hook"
        self.app = {"id": f"app_{self.uid}", "uid": self.uid, "name": "Acme", "rateLimit": 50}
        self.type = {"name": f"{self.uid}.paid", "description": "Paid", "schemas": {"1": {}}}
        self.endpoints, self.first_answers = [], []
        self.endpoint = self.add("ep_1", uid="main", channels=["eu"], metadata={"team": "a"})

    def add(self, name, **fields):
        usual = {"id": name, "url": self.url, "key": SECRET, "headers": {}, "sensitive": []}
        self.endpoints.append(usual | fields)
        return self.endpoints[-1]

    def answer(self, request):
        assert request.method == "GET"
        if self.first_answers:
            return self.first_answers.pop()
        if request.headers["authorization"] != f"Bearer {TOKEN}":
            return 401, {}, b"{}"
        url = urlsplit(request.path)
        place = int(dict(parse_qsl(url.query)).get("iterator", 0))
        match url.path.split("/")[3:]:
            case ["app"]:
                items = [self.app]
            case ["event-type"]:
                items = [self.type]
            case ["app", _, "endpoint"]:
                items = self.endpoints
            case ["app", _, "endpoint", name, *rest] if rest != ["transformation"]:
                [endpoint] = (each for each in self.endpoints if each["id"] == name)
                return 200, {}, json.dumps(endpoint).encode()
            case _:
                return 404, {}, b"{}"
        end = place + 1
        page = {"data": items[place:end], "iterator": str(end), "done": end >= len(items)}
        return 200, {}, json.dumps(page).encode()


@pytest.fixture
def source(receiver, run, monkeypatch):
    monkeypatch.setattr(reader, "FIRST_WAIT_S", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    source = Source(receiver)
    with stub() as server:
        server.answer = source.answer
        source.command = "import", "svix", "--from", f"{server.url}/api/v1/", "--token", TOKEN
        yield source


@pytest.fixture
def imported(source, run):
    """Runs the import, and gives each result by its item's id, or else by its kind."""

    def imported(*flags, **options):
        results = run.json(*source.command, *flags, **options)
        return {each["id" if each["kind"] == "endpoint" else "kind"]: each for each in results}

    return imported


@pytest.fixture
def api(source, service):
    """Calls Svix's API on Pombo, under the id that the application had in Svix."""

    def api(method, path="", body=None):
        url = f"/api/v1/app/{source.app['id']}{path}"
        answer = service.http.request(method, url, json=body).raise_for_status()
        return answer.content and answer.json()

    return api


def outcomes(results):
    return {name: each["outcome"] for name, each in results.items()}


def test_everything_comes_over_and_the_old_ids_work(source, run, api, pombo, receiver):
    source.endpoint |= {"headers": {"X-Team": "a"}, "filterTypes": ["paid"], "throttleRate": 9}
    source.add("ep_2", disabled=True)
    assert "Endpoints 2 0 0 0 0 0" in " ".join(run(*source.command).stdout.split())

    account = pombo.get_account(source.uid)
    assert (account.name, account.rate_per_second, account.envelope) == ("Acme", 50, "none")
    assert pombo.get_event_type(source.type["name"]).description == "Paid"
    shown = api("GET", "/endpoint/ep_1")
    for field in ("id", "uid", "url", "channels", "metadata", "filterTypes", "throttleRate"):
        assert shown[field] == source.endpoint[field]
    assert api("GET", "/endpoint/ep_1/secret") == {"key": SECRET}
    assert api("GET", "/endpoint/ep_2")["disabled"] is True
    sent = api("POST", "/msg", {"eventType": "paid", "channels": ["eu"], "payload": {"n": 1}})
    request = receiver.next()
    assert (request.headers["svix-id"], request.headers["x-team"]) == (sent["id"], "a")
    assert request.body == b'{"n":1}'


def test_a_dry_run_changes_nothing_and_a_second_run_finds_nothing(source, imported, pombo):
    planned = imported("--dry-run")
    assert source.uid not in [each.id for each in pombo.list_accounts()]
    assert source.type["name"] not in [each.name for each in pombo.list_event_types()]
    assert imported() == planned and set(outcomes(planned).values()) == {"created"}
    entries = len(list(pombo.list_audit()))
    assert set(outcomes(imported()).values()) == {"unchanged"}
    assert len(list(pombo.list_audit())) == entries


def test_changes_in_svix_are_taken_and_changes_here_are_kept(source, imported, api):
    imported()
    api("PATCH", "/endpoint/ep_1", {"description": "Here", "channels": ["here"]})
    api("PATCH", "/endpoint/ep_1/headers", {"headers": {"X-Here": "1"}})
    api("PATCH", "", {"metadata": {"plan": "pro"}})
    source.app["name"], source.type["description"] = "Renamed", "Settled"
    source.endpoint |= {"description": "There", "url": f"{source.url}/new", "disabled": True}
    source.endpoint |= {"key": "whsec_" + "b" * 32, "headers": {"X-There": "2"}}

    planned, results = imported("--dry-run"), imported()
    assert results == planned and set(outcomes(results).values()) == {"updated"}
    assert results["ep_1"]["kept"] == ["description"]
    shown, app = api("GET", "/endpoint/ep_1"), api("GET")
    assert (shown["description"], shown["channels"]) == ("Here", ["here"])
    assert (shown["url"], shown["disabled"]) == (source.endpoint["url"], True)
    assert (app["name"], app["metadata"]) == ("Renamed", {"plan": "pro"})
    assert api("GET", "/endpoint/ep_1/secret")["key"] == source.endpoint["key"]
    assert api("GET", "/endpoint/ep_1/headers")["headers"] == {"X-Here": "1", "X-There": "2"}


def test_a_deletion_on_either_side_stands(source, imported, api):
    for name in ("ep_gone", "ep_edited"):
        source.add(name)
    imported()
    del source.endpoints[1:]
    api("PATCH", "/endpoint/ep_edited", {"description": "Here"})
    api("DELETE", "/endpoint/ep_1")
    expected = {"ep_1": "deleted_here", "ep_gone": "removed", "ep_edited": "unchanged"}
    assert outcomes(imported()).items() >= expected.items()
    assert [each["id"] for each in api("GET", "/endpoint")["data"]] == ["ep_edited"]
    api("DELETE")
    assert outcomes(imported())["application"] == "deleted_here"
    assert outcomes(imported("--restore"))["ep_1"] == "created"


def test_an_endpoint_that_lacks_something_is_paused_until_it_is_activated(
    source, run, imported, api, pombo, receiver
):
    source.endpoint["sensitive"] = ["Authorization"]
    source.add("ep_key", key="whpk_" + "A" * 43 + "=")
    source.add("ep_query", channelsQuery="a")
    said = run(*source.command).stderr
    for lack in ("header authorization", "signing key", "query over channels"):
        assert f"came without its {lack}." in said
    assert [each.state for each in pombo.list_endpoints(source.uid)] == ["paused"] * 3

    sent = api("POST", "/msg", {"eventType": "paid", "channels": ["eu"], "payload": {}})
    api("PATCH", "/endpoint/ep_1/headers", {"headers": {"Authorization": "Bearer x"}})
    api("PATCH", "/endpoint/ep_1", {"disabled": False})
    headers = receiver.next().headers
    assert (headers["svix-id"], headers["authorization"]) == (sent["id"], "Bearer x")
    again = imported()
    assert (again["ep_1"]["outcome"], again["ep_1"]["lacking"]) == ("unchanged", [])
    assert again["ep_key"]["lacking"] == ["signing key"]


def test_a_bad_item_fails_alone(source, imported):
    source.add("ep_bad", url="ftp://127.0.0.1/")
    source.type["featureFlagsQuery"] = "a"
    results = imported(exits=1)
    assert outcomes(results) == {
        "event type": "failed",
        "application": "created",
        "ep_1": "created",
        "ep_bad": "failed",
    }
    assert results["ep_bad"]["detail"].startswith("`url`")


def test_an_account_of_the_same_name_is_not_taken_over(source, imported, pombo):
    pombo.put_account(source.uid, name="Mine")
    assert outcomes(imported(exits=1))["application"] == "failed"
    assert (pombo.get_account(source.uid).name, [*pombo.list_endpoints(source.uid)]) == ("Mine", [])


def test_rate_limits_are_waited_out(source, imported, monkeypatch):
    waits = []
    monkeypatch.setattr(reader.time, "sleep", waits.append)
    source.first_answers = [(429, {"Retry-After": "7"}, b"")] * 12 + [(503, {}, b"")]
    assert outcomes(imported())["ep_1"] == "created"
    assert waits.count(7) == 12


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ([(401, {}, b"")], "Svix refused the token"),
        ([(404, {}, b"")], "There is no Svix API at that URL"),
        ([(200, {}, b"<html>")], "something that is not Svix's API"),
        ([(500, {}, b"")] * 5, "Svix does not answer: HTTP 500"),
    ],
)
def test_a_source_that_cannot_be_read_is_explained(source, run, answers, words):
    source.first_answers = list(answers)
    assert words in run(*source.command, exits=1).stderr
