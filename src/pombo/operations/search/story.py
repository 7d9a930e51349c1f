"""An event's whole story: what became of it at each endpoint, and why some did not get it."""

from collections import Counter, defaultdict
from functools import cache

from msgspec.structs import asdict

from pombo import models
from pombo.domain import envelopes
from pombo.domain.matching import Values
from pombo.domain.records import Endpoint, Event
from pombo.domain.refusal import not_found
from pombo.engine import Engine
from pombo.operations import explaining, history
from pombo.operations.search.viewer import PLATFORM, Viewer
from pombo.rules import routing
from pombo.rules.locked_account import apply_cuts
from pombo.store.history import deliveries


async def get_story(
    engine: Engine, account_id: str, event_id: str, viewer: Viewer = PLATFORM
) -> models.EventStory:
    """The endpoints that had a delivery come first, and then those that did not."""
    async with engine.reading(account_id) as (tx, account):
        event = await history.read_event(engine, tx, account, event_id)
        if not viewer.sees(event.environment):
            raise not_found("event")
        body = await history.read_body(engine, tx, event)
        [live] = await engine.endpoints.load(tx, [account])
        rows = await deliveries.of_events(tx, [event.id])
        made: dict[str, list[models.DeliveryDetail]] = defaultdict(list)
        for detail in await explaining.detailed(engine, tx, account, rows, body is not None):
            made[detail.endpoint_id].append(detail)
        others = [e.id for e in live.values() if e.id not in made and viewer.sees(e.environment)]
        urls = {each: await viewer.url(tx, account, live, each) for each in [*made, *others]}

    @cache
    def values() -> Values | None:
        return None if body is None else Values(envelopes.unwrap(event.envelope, body))

    def why_skipped(endpoint: Endpoint) -> models.SkipReason:
        if rows and rows[0].trigger == "test":
            return "test"
        return _why_skipped(event, endpoint, values() if endpoint.filter else None)

    stories = []
    for endpoint_id, url in urls.items():
        endpoint, own = live.get(endpoint_id), made[endpoint_id]
        stories.append(
            models.EndpointStory(
                endpoint_id,
                url,
                kind=endpoint.credentials.kind if endpoint else None,
                description=endpoint.description if endpoint else None,
                removed=endpoint is None,
                changed_since=endpoint is not None and _changed_since(event, endpoint),
                arrived=any(each.state == "delivered" for each in own),
                skipped=why_skipped(endpoint) if endpoint and not own else None,
                deliveries=own,
            )
        )
    text = None if body is None else body.decode()
    return models.EventStory(**asdict(viewer.event(event)), body=text, endpoints=stories)


async def count_outcomes(
    engine: Engine, account_id: str, events: list[models.Event]
) -> dict[str, Counter[models.DeliveryState]]:
    """For each event, how many endpoints have it in each state. Any arrival counts as delivered."""
    async with engine.reading(account_id) as (tx, account):
        rows = await deliveries.of_events(tx, [event.id for event in events])
    states: dict[str, dict[str, models.DeliveryState]] = {event.id: {} for event in events}
    for row in rows:
        if states[row.event_id].get(row.endpoint_id) != "delivered":
            lane = account.ledger.lanes.get(row.endpoint_id)
            states[row.event_id][row.endpoint_id] = apply_cuts(row, lane).state
    return {event_id: Counter(each.values()) for event_id, each in states.items()}


def _changed_since(event: Event, endpoint: Endpoint) -> bool:
    return endpoint.created_at < event.created_at < endpoint.changed_at


def _why_skipped(event: Event, endpoint: Endpoint, data: Values | None) -> models.SkipReason:
    """Judged by the endpoint's present settings, because its earlier ones are not kept."""
    if endpoint.environment != event.environment:
        return "environment"
    if endpoint.created_at > event.created_at:
        return "added_later"
    if not routing.wants_type(endpoint, event.type):
        return "type"
    if not routing.wants_channels(endpoint, event.channel_names):
        return "channel"
    if data is not None and not endpoint.data_filter.match(data):
        return "filter"
    # If the endpoint is as it was, only its filter is left, even when the body is gone.
    return "earlier_settings" if _changed_since(event, endpoint) else "filter"
