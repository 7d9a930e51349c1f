"""Random histories of the real engine and store. For a long run, set TEST_HISTORIES=1000."""

import asyncio
import itertools
import os
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import wraps
from typing import get_args

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from pombo.domain.outcome import Outcome
from pombo.domain.times import DAY, HOUR, MINUTE, SECOND
from pombo.models import Reason
from pombo.rules.catch_up import FIRST_ALLOWANCE, MAX_EXTRA_SENDS
from tests.support.world import HOLD, START, World, moment, path_of, stamp

BACKLOG, QUOTA, PER_ENDPOINT, PER_ACCOUNT, RESENDS = 12, 24, 2, 3, 2
LIMITS = {
    "max_backlog": BACKLOG,
    "daily_attempts": QUOTA,
    "endpoint_concurrency": PER_ENDPOINT,
    "account_concurrency": PER_ACCOUNT,
    "resends_per_minute": RESENDS,
}
MOST_ATTEMPTS = {"strict": 7, "simple": 5, "standard": 11}  # One account for each, named after it.
WINDOWS = {"strict": DAY, "simple": DAY, "standard": 4 * DAY}
POLICIES = {f"small-{name}": {"extends": name, **LIMITS} for name in MOST_ATTEMPTS}

accounts = st.sampled_from(list(MOST_ATTEMPTS))
picks = st.integers(0, 30)
ANSWERS = [200, 404, 401, 410, "unsafe_address", *[503, "timeout"] * 3, 500]
ANSWERS += [Outcome(429, retry_after=seconds) for seconds in ("30", "7200", "999999")]
MOODS = [*ANSWERS, *[HOLD, 200] * 5]
durations = st.sampled_from([SECOND, 20 * SECOND, 6 * MINUTE, 3 * HOUR, DAY, 6 * DAY, 25 * DAY])
event_types = st.sampled_from([None, ["a"], ["a", "b"]])


@dataclass
class Target:
    """What the platform knows of an endpoint."""

    shown: dict
    ever: set = field(default_factory=set)  # Every event that was for it.
    asked: set = field(default_factory=set)  # Those that may go to it as it is now.
    last_started: int = 0
    # How many more of its extra attempts may fail, by the documented bound, as of `bound_at`.
    may_fail: float = FIRST_ALLOWANCE + 1
    bound_at: int = START


def step(method):
    """Run a coroutine as a rule, amid traffic, and judge the attempts that each led to."""

    @wraps(method)
    def run(self, **arguments):
        self.runner.run(method(self, **arguments))
        self.runner.run(self.observe())
        self.runner.run(self.traffic())

    return run


def pick(items, number):
    items = list(items)
    return items[-1 - number % len(items) :][:1] if items else []


class Histories(RuleBasedStateMachine):
    def __init__(self, data_dir, database, endings):
        super().__init__()
        self.endings = endings
        self.runner, self.stack = asyncio.Runner(), AsyncExitStack()
        self.world = World(data_dir, database, policies=POLICIES)
        self.runner.run(self.stack.enter_async_context(self.world))
        self.urls = (f"https://h.test/{number}" for number in itertools.count())
        self.targets, self.owners = {}, {}
        self.accepted = {}  # By id: the account and the time of publish.
        self.started, self.judged, self.recorded = [], 0, []
        self.types, self.extra_sends = {}, Counter()
        self.overtaken = Counter()  # Attempts to an old URL, which use up none of the schedule.
        self.spent, self.resent = Counter(), {name: [] for name in MOST_ATTEMPTS}
        self.watch()

    def watch(self):
        def note(changes):
            self.started += changes.started
            self.recorded += changes.recorded
            self.endings.update(each.reason for each in changes.created + changes.updated)

        self.world.engine.watchers.append(note)

    def teardown(self):
        self.runner.run(self.stack.aclose())
        self.runner.close()

    async def traffic(self):
        """Left to itself Hypothesis favours a few rules, and would mostly act on empty queues."""
        random, world = self.random, self.world
        world.sender.always(random.choice(MOODS))
        account = random.choice(list(MOST_ATTEMPTS))
        if random.random() < 0.4:
            await self.activate_one(random.randrange(8))
        elif sum(each.shown["account"] == account for each in self.targets.values()) < 2:
            await self.add(account, None, random.random() < 0.5)
        await self.observe()
        await self.publish(account, random.choice("ab"), random.choice([1, 1, 2, 6]))
        await self.observe()
        if world.sender.held and random.random() < 0.6:
            await world.release(random.choice(ANSWERS), random.randrange(len(world.sender.held)))
            await self.observe()

    @initialize(random=st.randoms(use_true_random=True))
    @step
    async def begin(self, random):
        self.random = random
        for account in MOST_ATTEMPTS:
            await self.world.account(account, policy=f"small-{account}")
            await self.add(account, None, random.random() < 0.5)

    async def add(self, account, types, ordered):
        if sum(each.shown["account"] == account for each in self.targets.values()) < 4:
            url = next(self.urls)
            shown = await self.world.endpoint(url, account, event_types=types, ordered=ordered)
            self.targets[shown["id"]], self.owners[url] = Target(shown), (account, shown["id"])

    @rule(account=accounts, types=event_types, ordered=st.booleans())
    @step
    async def add_endpoint(self, account, types, ordered):
        await self.add(account, types, ordered)

    async def publish(self, account, event_type, count):
        matching = [
            endpoint_id
            for endpoint_id, each in self.targets.items()
            if each.shown["account"] == account
            and event_type in (each.shown["event_types"] or "ab")
        ]
        for event in await self.world.publish_many(count, event_type, account):
            assert [each["endpoint_id"] for each in event["deliveries"]] == matching
            self.types[event["id"]] = event_type
            for delivery in event["deliveries"]:
                self.accepted[delivery["id"]] = account, moment(event["created_at"])
                self.targets[delivery["endpoint_id"]].ever.add(event["id"])
                self.targets[delivery["endpoint_id"]].asked.add(event["id"])

    async def pass_time(self, duration):
        """No real attempt outlives its timeout."""
        world = self.world
        if duration > SECOND or any(world.now - s.at >= 9 * SECOND for s in world.sender.held):
            mood, end = world.sender.usual[None], world.now + duration
            world.sender.always("timeout" if mood == HOLD else mood)
            while world.sender.held:
                await world.release("timeout")
            await world.advance(end - world.now)
            world.sender.always(mood)
        else:
            await world.advance(duration)

    @rule(duration=durations, purge=st.booleans())
    @step
    async def wait(self, duration, purge):
        await self.pass_time(duration)
        if purge:
            await self.world.purge()

    @rule(down_for=st.just(0) | durations)
    @step
    async def crash(self, down_for):
        await self.world.crash()
        self.world.clock.now += down_for
        await self.world.open()
        self.watch()
        await self.world.settle()

    @rule(number=picks, move=st.booleans(), types=event_types)
    @step
    async def edit(self, number, move, types):
        for target in pick(self.targets.values(), number):
            before = target.shown
            change = {"url": next(self.urls)} if move else {"event_types": types}
            target.shown = after = await self.world.edit(before, **change)
            self.owners[after["url"]] = self.owners[before["url"]]
            if before["account"] == "standard":
                wanted = after["event_types"] or "ab"
                target.asked = {each for each in target.ever if self.types[each] in wanted}
                if move:
                    self.note_new_url(target)
            elif move or types != before["event_types"]:
                target.asked = set()

    def note_new_url(self, target):
        target.may_fail += FIRST_ALLOWANCE
        held = {id(sent) for sent in self.world.sender.held}
        for delivery, sent in zip(self.started, self.world.sender.sent, strict=True):
            if delivery.endpoint_id == target.shown["id"]:
                self.extra_sends[delivery.id] = 0
                self.overtaken[delivery.id] += id(sent) in held

    @rule(number=picks)
    @step
    async def pause(self, number):
        for target in pick(self.targets.values(), number):
            response = await self.world.api.post(f"{path_of(target.shown)}/pause")
            assert response.is_success == (target.shown["state"] in ("active", "paused"))

    @rule(number=picks)
    @step
    async def activate(self, number):
        await self.activate_one(number)

    async def activate_one(self, number):
        inactive = [each for each in self.targets.values() if each.shown["state"] != "active"]
        for target in pick(inactive, number):
            if target.shown["state"] != "paused":
                self.world.sender.script(200, url=target.shown["url"])
                test = await self.world.begin_test(target.shown)
                await self.pass_time(20 * SECOND)
                passed = (await test)["state"] == "delivered"
                await self.observe()
                if not passed:
                    return
            target.shown = await self.world.act(target.shown, "activate")

    def note_resend(self, account, response):
        assert response.status_code in (202, 404, 409, 429)
        if response.is_success:
            times = self.resent[account]
            times.append(self.world.now)
            assert sum(time > self.world.now - MINUTE for time in times) <= RESENDS

    @rule()
    @step
    async def resend(self):
        recent = list(self.accepted.items())[-60:]
        for delivery_id, (account, published_at) in self.random.sample(recent, min(8, len(recent))):
            path = f"/v1/accounts/{account}/deliveries/{delivery_id}/resend"
            self.note_resend(account, response := await self.world.api.post(path))
            if response.is_success:
                self.accepted[response.json()["id"]] = account, published_at
                await self.observe()

    @rule(number=picks, include_changed=st.booleans())
    @step
    async def recover(self, number, include_changed):
        for target in pick(self.targets.values(), number):
            account = target.shown["account"]
            body = {"since": stamp(START), "include_changed": include_changed}
            response = await self.world.api.post(f"{path_of(target.shown)}/recover", json=body)
            self.note_resend(account, response)
            if include_changed and response.is_success and account != "standard":
                target.asked |= target.ever

    @rule(number=picks, what=st.sampled_from(["event", "event", "event", "endpoint", "account"]))
    @step
    async def delete(self, number, what):
        for target in pick(self.targets.values(), number):
            account = target.shown["account"]
            if what == "event":
                for event in pick(await self.world.pages(f"/v1/accounts/{account}/events"), number):
                    await self.world.call("DELETE", f"/v1/accounts/{account}/events/{event['id']}")
                    for each in self.targets.values():
                        each.asked.discard(event["id"])
                        each.ever.discard(event["id"])
            elif what == "endpoint":
                await self.world.call("DELETE", path_of(target.shown))
                del self.targets[target.shown["id"]]
            else:
                await self.start_afresh(account)

    async def start_afresh(self, account):
        await self.world.call("DELETE", f"/v1/accounts/{account}")
        await self.world.account(account, policy=f"small-{account}")
        self.targets = {k: v for k, v in self.targets.items() if v.shown["account"] != account}
        self.accepted = {k: v for k, v in self.accepted.items() if v[0] != account}
        self.owners = {k: (None, v[1]) if v[0] == account else v for k, v in self.owners.items()}
        self.spent = Counter({k: v for k, v in self.spent.items() if k[0] != account})
        self.resent[account] = []
        await self.add(account, None, False)

    @precondition(lambda self: len(self.accepted) > 40)
    @rule()
    @step
    async def everything_accepted_ends(self):
        await self.pass_time(7 * DAY + MINUTE)
        unfinished = """SELECT 1 FROM deliveries JOIN endpoints e ON e.id = endpoint_id
            JOIN accounts a ON a.key = e.account
            WHERE a.id IS NOT NULL AND deliveries.state IN ('pending', 'sending')"""
        assert await self.world.sql(unfinished) == []
        for delivery_id, (account, published_at) in self.accepted.items():
            if published_at + 30 * DAY > self.world.now:
                delivery = await self.world.delivery({"id": delivery_id}, account)
                self.judge_history(delivery, account, published_at)
        self.accepted.clear()

    def judge_history(self, delivery, account, published_at):
        attempts = delivery["attempts"]
        starts = [moment(each["started_at"]) for each in attempts]
        interrupted = sum(each["error"] == "interrupted" for each in attempts)
        scheduled = sum(not each["extra"] for each in attempts)
        assert attempts == [] or attempts[-1]["number"] == delivery["attempt_count"]
        assert scheduled == len(attempts) == delivery["attempt_count"] or account == "standard"
        assert (
            scheduled - min(interrupted, 3) - self.overtaken[delivery["id"]]
            <= MOST_ATTEMPTS[account]
        )
        window = WINDOWS[account]
        assert all(start < min(starts[0] + window, published_at + 7 * DAY) for start in starts)
        successes = [number for number, each in enumerate(attempts) if each["status_code"] == 200]
        assert successes == ([len(attempts) - 1] if delivery["state"] == "delivered" else [])
        assert (delivery["reason"] is None) == (delivery["state"] == "delivered")

    async def observe(self):
        world = self.world
        assert len(self.started) == len(world.sender.sent)
        for delivery, sent in list(zip(self.started, world.sender.sent, strict=True))[
            self.judged :
        ]:
            target = self.targets[delivery.endpoint_id]
            assert (sent.request.url, sent.request.event_id) == (
                target.shown["url"],
                delivery.event_id,
            )
            if delivery.trigger != "test":
                assert delivery.event_id in target.asked
                assert target.shown["state"] == "active"
                assert not target.shown["ordered"] or delivery.created_at >= target.last_started
                target.last_started = delivery.created_at
                self.spent[target.shown["account"], sent.at // DAY] += 1
        self.judged = len(self.started)
        self.judge_extra_attempts()
        for shown in await world.pages("/v1/endpoints"):
            self.targets[shown["id"]].shown = shown
        for account in await world.pages("/v1/accounts"):
            assert account["usage"]["backlog"] <= BACKLOG
            assert account["usage"]["attempts_today"] == self.spent[account["id"], world.now // DAY]
        await world.check()

    def judge_extra_attempts(self):
        """At most 11 a minute fail, plus one for each success, and three repeat a delivery."""
        for each in self.recorded:
            attempt, target = each.attempt, self.targets.get(each.delivery.endpoint_id)
            assert not attempt.extra or each.account_id == "standard"
            if target is None:
                continue
            minutes = max(0, attempt.started_at - target.bound_at) / MINUTE
            target.bound_at = max(target.bound_at, attempt.started_at)
            # Quiet hours must not be saved up for a storm later.
            ceiling = max(target.may_fail, 2 * (FIRST_ALLOWANCE + 1))
            target.may_fail = min(target.may_fail + (FIRST_ALLOWANCE + 1) * minutes, ceiling)
            target.may_fail += 1 if attempt.succeeded else -bool(attempt.extra)
            self.extra_sends[each.delivery.id] += attempt.extra == "maybe_taken"
            assert target.may_fail >= 0
            assert self.extra_sends[each.delivery.id] <= MAX_EXTRA_SENDS
        self.recorded = []

    @invariant()
    def no_limit_is_passed(self):
        assert max(self.spent.values(), default=0) <= QUOTA
        flying = [self.owners[sent.request.url] for sent in self.world.sender.held]
        for account in MOST_ATTEMPTS:
            assert sum(owner == account for owner, _ in flying) <= PER_ACCOUNT
        for endpoint_id, target in self.targets.items():
            most = 1 if target.shown["ordered"] else PER_ENDPOINT
            assert sum(each == endpoint_id for _, each in flying) <= most
        assert self.world.engine.in_flight.attempts == len(flying)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "histories"), [("sqlite", 15), ("postgres", 2)])
def test_no_history_breaks_a_promise(kind, histories, tmp_path_factory, request):
    endings = set()

    def machine():
        cluster = request.getfixturevalue("postgres") if kind == "postgres" else None
        database = cluster and cluster.create_database()
        return Histories(tmp_path_factory.mktemp("history"), database, endings)

    options = settings(
        max_examples=int(os.environ.get("TEST_HISTORIES", histories)),
        stateful_step_count=50,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # Shrinking would take many minutes.
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(machine, settings=options)
    if kind == "sqlite":  # Enough histories to have met every way in which an event can fail.
        assert endings >= set(get_args(Reason)) - {"challenge_mismatch"}
