"""What each answer does to a delivery and to its endpoint."""

import pytest

from pombo.domain.outcome import Outcome
from pombo.domain.times import DAY, MINUTE, SECOND
from tests.support.world import moment, sqlite_only

ACTIVE = ("active", None)
EFFECTS = {
    "delivered": ("delivered", ACTIVE),
    "retry": ("pending", ACTIVE),
    "fail": ("rejected", ACTIVE),
    "pause": ("rejected", ("paused", "rejected")),
    "disable": ("rejected", ("disabled", "rejected")),
    "block": ("unsafe_address", ("paused", "unsafe_address")),
}
ERRORS = ["timeout", "dns_error", "connection_error", "tls_error", "invalid_response"]
TABLE = [
    ([200, 201, 204, 299], "delivered", "delivered"),
    (ERRORS, "retry", "retry"),
    ([429, 500, 503, 599], "retry", "retry"),
    ([408, 425], "retry", "fail"),
    ([401, 403], "pause", "fail"),
    ([410], "disable", "fail"),
    ([400, 404, 422, 499], "fail", "fail"),
    ([301, 302, 304, 307], "fail", "retry"),
    ([101, 600, 999], "retry", "retry"),
    (["unsafe_address"], "block", "block"),
]


async def effect_of(world, answer, policy):
    account = f"{policy}-{answer}"
    await world.account(account, policy=policy)
    endpoint = await world.endpoint(account=account)
    world.sender.script(answer)
    delivery = await world.deliver(account=account)
    return await world.ending(delivery, account), await world.state(endpoint)


@sqlite_only
@pytest.mark.parametrize(("answers", "strict", "simple"), TABLE, ids=lambda row: str(row[0]))
async def test_the_built_in_response_tables(world, answers, strict, simple):
    for answer in answers:
        assert await effect_of(world, answer, "strict") == EFFECTS[strict], answer
        assert await effect_of(world, answer, "simple") == EFFECTS[simple], answer


async def test_a_derived_table_adds_to_its_parents_and_a_status_beats_its_class(world):
    responses = {"404": "retry", "5xx": "disable", "503": "pause", "4xx": "disable"}
    await world.restart(policies={"own": {"extends": "strict", "responses": responses}})
    expected = {404: "retry", 500: "disable", 503: "pause", 400: "disable", 401: "pause"}
    for status, effect in (expected | {302: "fail", 429: "retry"}).items():
        assert await effect_of(world, status, "own") == EFFECTS[effect], status


async def test_an_oversized_answer_is_a_network_failure_whatever_its_status(world):
    await world.account()
    endpoint = await world.endpoint()
    for status in (200, 410):
        world.sender.script(Outcome(status, "response_too_large"))
        assert await world.ending(await world.deliver()) == "pending"
    assert await world.state(endpoint) == ACTIVE


@pytest.mark.parametrize(("policy", "fails"), [("strict", True), ("simple", False)])
async def test_the_sender_is_given_the_policys_limits(world, policy, fails):
    await world.account(policy=policy)
    await world.endpoint()
    await world.publish()
    [sent] = world.sender.sent
    request = sent.request
    assert (request.timeout_s, request.max_response_bytes) == (10, 8192)
    assert (request.oversized_fails, request.challenge) == (fails, False)


async def test_attempts_are_shown_oldest_first_with_what_came_back(world):
    await world.account(policy="simple")
    await world.endpoint()
    world.sender.script(Outcome(500, None, 1_500_000, b"caf\xe9\0"), "dns_error")
    began = world.now
    delivery = await world.deliver()
    await world.advance(DAY)

    found = await world.delivery(delivery)
    assert (found["attempt_count"], found["next_attempt_at"]) == (3, None)
    fields = ("duration_ms", "status_code", "error", "response_excerpt")
    assert [tuple(map(attempt.get, fields)) for attempt in found["attempts"]] == [
        (1500, 500, None, "caf\ufffd\0"),
        (0, None, "dns_error", None),
        (0, 200, None, ""),
    ]
    starts = [moment(attempt["started_at"]) - began for attempt in found["attempts"]]
    assert starts == [0, MINUTE + 1.5 * SECOND, 6 * MINUTE + 1.5 * SECOND]
