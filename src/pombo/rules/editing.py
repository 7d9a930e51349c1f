"""What adding, changing and removing an endpoint does to its account and its deliveries.

The settings come already checked, by `operations/endpoint_checks.py`.
"""

from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from pombo.domain.ids import new_endpoint_id
from pombo.domain.policy import Policy
from pombo.domain.records import Credentials, Delivery, Endpoint, Lane
from pombo.domain.refusal import Refusal
from pombo.domain.urls import PULL_SCHEME, origin
from pombo.models import BLOCK_NAMES, EndpointChange, EndpointState, NewEndpoint
from pombo.rules import catch_up, notices, routing, states
from pombo.rules.locked_account import LockedAccount

_MAX_EARLIER_SECRETS = 5


def create(locked: LockedAccount, new: NewEndpoint, environment: str, secret: str) -> Endpoint:
    others = locked.endpoints.values()
    _require_unused(locked, new.external_id)
    if sum(other.environment == environment for other in others) >= locked.policy.max_endpoints:
        detail = (
            f"An environment can have {locked.policy.max_endpoints} endpoints. Remove one first."
        )
        raise Refusal("endpoint_limit", detail)
    untested = locked.policy.challenge and not new.verified
    state: EndpointState = new.state or ("awaiting_test" if untested else "active")
    tick, endpoint_id = locked.tick(), new_endpoint_id(locked.random)
    if new.kind == "pull":
        new = replace(new, url=PULL_SCHEME + endpoint_id)
    endpoint = Endpoint(
        id=endpoint_id,
        account=locked.account.key,
        environment=environment,
        origin=origin(new.url),
        description=new.description,
        external_id=new.external_id,
        challenge=new.challenge,
        ordered=bool(new.ordered),
        state=state,
        state_reason="manual" if state in ("paused", "disabled") else None,
        state_since=tick,
        tested=False,
        broken=False,
        created_at=tick,
        changed_at=tick,
        event_types=routing.without_repeats(new.event_types),
        filter=new.filter or None,
        credentials=credentials_of(new, secret),
        channels=routing.without_repeats(new.channels),
        metadata=new.metadata,
        rate_per_second=new.rate_per_second,
    )
    locked.lanes[endpoint.id] = Lane(batches={} if endpoint.is_pulled else None)
    notices.watch_certificate(locked, endpoint)
    locked.log(endpoint, "created", endpoint.origin)
    return locked.put_endpoint(endpoint)


def credentials_of(new: NewEndpoint, secret: str) -> Credentials:
    plain = Credentials(new.url, secret, new.headers, signature=new.signature, kind=new.kind)
    return replace(plain, **new.blocks())


def _require_unused(locked: LockedAccount, external_id: str | None) -> None:
    others = locked.endpoints.values()
    if external_id is not None and any(external_id == other.external_id for other in others):
        detail = "`external_id`: another of this account's endpoints has it; change that one."
        raise Refusal("external_id_conflict", detail)


def edited(endpoint: Endpoint, change: EndpointChange) -> Endpoint:
    """The endpoint as the change would leave its settings."""

    def given(*names: str) -> dict[str, Any]:
        return {name: getattr(change, name) for name in names if getattr(change, name) is not UNSET}

    after = replace(
        endpoint,
        credentials=replace(
            endpoint.credentials, **given("url", "headers", "signature", *BLOCK_NAMES)
        ),
        **given("event_types", "filter", "description", "challenge", "ordered"),
        **given("external_id", "channels", "metadata", "rate_per_second"),
    )
    return replace(
        after,
        origin=origin(after.credentials.url),
        event_types=routing.without_repeats(after.event_types),
        channels=routing.without_repeats(after.channels),
        filter=after.filter or None,
    )


def _moves(before: Endpoint, after: Endpoint) -> bool:
    return before.credentials.destination != after.credentials.destination


def _reroutes(before: Endpoint, after: Endpoint) -> bool:
    """Whether an edit changes where events go, or which."""
    return _moves(before, after) or routing.subscription(before) != routing.subscription(after)


def narrows(before: Endpoint, after: Endpoint) -> bool:
    """Whether an event that matched before the edit might not match after it."""
    types, paths, channels = routing.subscription(before)
    _, new_paths, new_channels = routing.subscription(after)
    if new_channels and not (channels and channels <= new_channels):
        return True
    return not (
        all(routing.wants_type(after, pattern) for pattern in types)
        and all(path in paths and paths[path] <= values for path, values in new_paths.items())
    )


def ends_all_waiting(policy: Policy, before: Endpoint, after: Endpoint) -> bool:
    if policy.on_edit == "cancel":
        return _reroutes(before, after)
    return policy.challenge and _moves(before, after)  # Nothing may go to an untested URL.


def change(locked: LockedAccount, before: Endpoint, after: Endpoint) -> Endpoint:
    lane = locked.lanes[before.id]
    after = replace(after, updated_at=locked.now)
    if after.external_id != before.external_id:
        _require_unused(locked, after.external_id)
    if after.credentials.tls != before.credentials.tls:
        notices.watch_certificate(locked, after)
    if after.ordered != before.ordered:
        locked.recheck_queue(lane)
    if after.challenge and not before.challenge:
        after = replace(after, tested=False)  # An earlier test did not check the challenge.
    if not _reroutes(before, after):
        return locked.put_endpoint(after)
    if _moves(before, after):
        lane.failures, lane.quick, lane.failing_days = 0, None, None
        after = replace(after, broken=False, tested=False)
        locked.log(after, "url_changed", after.origin)
    else:
        locked.log(after, "subscription_changed")

    if ends_all_waiting(locked.policy, before, after):
        states.cut(locked, after, "endpoint_changed")
        after = locked.put_endpoint(after, changed_at=locked.tick(), tested=False)
        return states.enter(locked, after, "awaiting_test") if locked.policy.challenge else after
    if lane.backlog and narrows(before, after):
        lane.matched_until = 0
    if _moves(before, after):
        lane.held_until = 0
        for lease in lane.leases.values():
            lease.url_changed, lease.extra = True, None
        catch_up.follow_new_url(locked, lane)
    return locked.put_endpoint(after, changed_at=locked.tick())


def cancel_unwanted(locked: LockedAccount, delivery: Delivery) -> None:
    """Stop a delivery whose event no longer matches. An attempt in flight may still deliver it."""
    if delivery.state == "pending":
        locked.end_pending(delivery, "endpoint_changed")
    else:
        locked.lanes[delivery.endpoint_id].leases[delivery.created_at].unwanted = True


def remove(locked: LockedAccount, endpoint: Endpoint) -> None:
    states.cut(locked, endpoint, "endpoint_removed")
    locked.drop_endpoint(endpoint)


def rotate(locked: LockedAccount, endpoint: Endpoint, secret: str, grace: int) -> None:
    old = endpoint.credentials
    earlier = [(old.secret, locked.now + grace), *old.earlier_secrets] if grace else []
    earlier = [(text, until) for text, until in earlier if until > locked.now and text != secret]
    credentials = replace(old, secret=secret, earlier_secrets=earlier[:_MAX_EARLIER_SECRETS])
    locked.log(locked.put_endpoint(endpoint, credentials=credentials), "secret_rotated")
