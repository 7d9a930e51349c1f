"""Operations that make events: publishing, and testing an endpoint."""

import asyncio
from collections import deque
from collections.abc import Sequence
from typing import cast

import msgspec

from pombo import models
from pombo.checker import Check
from pombo.domain.records import Delivery
from pombo.domain.refusal import Refusal
from pombo.domain.times import SECOND
from pombo.engine import Engine
from pombo.engine.turn import intake
from pombo.engine.turn.inbox import Accepted, unavailable
from pombo.operations import history, views
from pombo.rules import publishing
from pombo.rules.dispatch import LEASE_MARGIN
from pombo.rules.locked_account import LockedAccount
from pombo.rules.publishing import Publication
from pombo.store.access import audit
from pombo.store.history import deliveries

_MANY_DELIVERIES = 8
_BYTES_AT_A_STRETCH = 2 * 1024 * 1024  # Other tasks get to run after this much of a batch.
_FIRST_POLL_S = 0.005
_LAST_POLL_S = 0.1


async def publish(
    engine: Engine, account_id: str, new: models.NewEvent
) -> tuple[models.Published, bool]:
    """The event, once it is on disk, and whether it is new rather than a repeat."""
    engine.inbox.admit(account_id)
    answer = await submit(engine, intake.check(engine.context, account_id, new))
    return await _view(engine, account_id, answer), answer.is_new


async def submit(engine: Engine, publication: Publication) -> Accepted:
    """Check an admitted event against its schema, and wait for a turn to store it."""
    if check := intake.check_schema(engine.context, publication):
        if refusal := await check:
            raise refusal
        engine.inbox.admit(publication.account_id)  # The inbox may have filled or closed since.
    answer = await engine.inbox.publish(publication)
    if isinstance(answer, Refusal):
        raise answer.copy()
    return answer


async def publish_batch(
    engine: Engine, batch: Sequence[models.BatchEvent | Refusal]
) -> list[models.Published | Refusal]:
    """Accept or refuse each event by itself. One that could not be parsed comes as a refusal."""
    engine.inbox.admit(None)
    # An entry leaves the queue once it is answered, which frees its list of deliveries.
    queued = deque(
        each if isinstance(each, Refusal) else (each.account_id, engine.inbox.publish(each))
        for each in await _check_batch(engine, batch)
    )
    results: list[models.Published | Refusal] = []
    while queued:
        if isinstance(each := queued.popleft(), Refusal):
            results.append(each)
        elif isinstance(answer := await each[1], Refusal):
            results.append(answer)
        else:
            event = await _view(engine, each[0], answer)
            if len(event.deliveries) > _MANY_DELIVERIES:
                event.deliveries = _encoded(event.deliveries)
                await asyncio.sleep(0)
            results.append(event)
    refusals = [each for each in results if isinstance(each, Refusal)]
    if len(refusals) == len(results) and (outages := [r for r in refusals if r.status == 503]):
        raise outages[0].copy()
    return results


def _encoded(deliveries: list[models.Delivery]) -> list[models.Delivery]:
    """Encode a long list now, so that the encoder of the whole answer only has to copy it.

    A batch can make a million deliveries. Encoding them all at its end would stall the event loop.
    """
    return cast("list[models.Delivery]", msgspec.Raw(msgspec.json.encode(deliveries)))


async def _check_batch(
    engine: Engine, batch: Sequence[models.BatchEvent | Refusal]
) -> list[Publication | Refusal]:
    """Every check ends before any event is queued, so that the events keep their order."""
    checked: list[Publication | Refusal] = []
    running: dict[int, Check] = {}
    bytes_read = 0
    for position, new in enumerate(batch):
        if isinstance(new, Refusal):
            checked.append(new)
            continue
        if (bytes_read := bytes_read + len(new.data)) > _BYTES_AT_A_STRETCH:
            bytes_read = 0
            await asyncio.sleep(0)
        try:
            publication = intake.check(engine.context, new.account, new)
            if check := intake.check_schema(engine.context, publication):
                running[position] = check
            checked.append(publication)
        except Refusal as refusal:
            checked.append(refusal)
    for position, check in running.items():
        checked[position] = await check or checked[position]
    engine.inbox.admit(None)  # The inbox may have filled or closed meanwhile.
    return checked


async def _view(engine: Engine, account_id: str, accepted: Accepted) -> models.Published:
    if accepted.deliveries is not None:
        return views.published(accepted.event, accepted.deliveries)
    async with engine.reading(account_id) as (tx, account):
        return views.published(
            accepted.event, await history.deliveries_of(tx, account, accepted.event)
        )


async def queue_test(
    engine: Engine, account_id: str, endpoint_id: str, example: tuple[str, bytes] | None
) -> tuple[Delivery, LockedAccount]:
    """Queue a test, or an example (its type and data), and do not wait for it."""
    async with engine.locked(account_id) as (tx, locked):
        endpoint = locked.endpoint(endpoint_id)
        test = publishing.queue_test(locked, endpoint, example)
        await audit.record(tx, "endpoint.tested", locked.account, endpoint, delivery=test.id)
    return test, locked


async def send_test(
    engine: Engine, account_id: str, endpoint_id: str, example: tuple[str, bytes] | None = None
) -> models.DeliveryDetail:
    """Send a test, or an example (its type and data), from whichever node is free; wait for it."""
    test, locked = await queue_test(engine, account_id, endpoint_id, example)
    clock = asyncio.get_running_loop().time
    too_late = clock() + (test.deadline - locked.now) / SECOND
    given_up = too_late + (locked.policy.timeout + 3 * LEASE_MARGIN) / SECOND
    pause_s = _FIRST_POLL_S
    while clock() < given_up:
        await asyncio.sleep(pause_s)
        pause_s = min(pause_s * 1.5, _LAST_POLL_S)
        detail = await history.get_delivery(engine, account_id, test.id)
        if detail.state not in ("pending", "sending"):
            return detail
        if detail.state == "pending" and clock() >= too_late:
            await _expire(engine, account_id, test)
    raise unavailable("No worker reported the result of the test.")


async def _expire(engine: Engine, account_id: str, test: Delivery) -> None:
    """End a test that is past its deadline. No turn does so if all workers are full or down."""
    async with engine.locked(account_id) as (tx, locked):
        stored = await deliveries.get(tx, test.event_id, test.ordinal)
        if stored and stored.state == "pending":
            locked.end(stored, "expired")
