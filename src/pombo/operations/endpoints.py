"""Operations on endpoints."""

import secrets

from msgspec.structs import asdict

from pombo import models
from pombo.domain.records import Account, Endpoint
from pombo.domain.refusal import invalid, not_found
from pombo.domain.signatures import check_secret, for_receiver, key_type_of, new_secret
from pombo.domain.times import parse_duration
from pombo.engine import Engine, rematching
from pombo.engine.turn.intake import choose_environment
from pombo.operations import views
from pombo.operations.endpoint_checks import check_change, check_new
from pombo.operations.paging import Paging, TimedPaging
from pombo.rules import editing, states
from pombo.store import Transaction, accounts
from pombo.store.access import audit


class EndpointQuery(TimedPaging):
    """`since` and `until` are compared with `state_since`."""

    state: models.EndpointState | None = None
    state_reason: models.StateReason | None = None
    external_id: models.Label | None = None


class AccountEndpointQuery(Paging):
    external_id: models.Label | None = None


async def create_endpoint(
    engine: Engine, account_id: str, new: models.NewEndpoint, svix_id: str | None = None
) -> models.CreatedEndpoint:
    new = check_new(engine.settings, new)
    environment = choose_environment(engine.settings, new.environment)
    secret = _choose_secret(new.secret, new.key_type, "hmac")
    async with engine.locked(account_id) as (tx, locked):
        endpoint = editing.create(locked, new, environment, secret)
        if svix_id:
            endpoint = locked.put_endpoint(endpoint, svix_id=svix_id)
        await audit.record(tx, "endpoint.created", locked.account, endpoint, origin=endpoint.origin)
    shown = views.endpoint(locked.account, endpoint)
    return models.CreatedEndpoint(**asdict(shown), secret=for_receiver(secret))


async def read_endpoint(
    engine: Engine, tx: Transaction, account: Account, endpoint_id: str
) -> Endpoint:
    [endpoints] = await engine.endpoints.load(tx, [account])
    if endpoint_id not in endpoints:
        raise not_found("endpoint")
    return endpoints[endpoint_id]


async def get_endpoint(
    engine: Engine, account_id: str, endpoint_id: str, whole_url: bool = True
) -> models.Endpoint:
    async with engine.reading(account_id) as (tx, account):
        endpoint = await read_endpoint(engine, tx, account, endpoint_id)
    return views.endpoint(account, endpoint, whole_url)


async def list_endpoints(
    engine: Engine,
    account_id: str,
    paging: Paging,
    whole_url: bool = True,
    external_id: str | None = None,
) -> models.Page[models.Endpoint]:
    async with engine.reading(account_id) as (tx, account):
        [endpoints] = await engine.endpoints.load(tx, [account])
    before = paging.before()
    wanted = [each for each in endpoints.values() if external_id in (None, each.external_id)]
    return paging.page(
        [each for each in reversed(wanted) if each.created_at < before],
        lambda each: [each.created_at],
        lambda each: views.endpoint(account, each, whole_url),
    )


async def list_all_endpoints(
    engine: Engine, query: EndpointQuery, whole_url: bool = True
) -> models.Page[models.Endpoint]:
    async with engine.store.read() as tx:
        rows = await engine.endpoints.page(
            tx,
            query.before(),
            query.limit + 1,
            *query.times(),
            state=query.state,
            state_reason=query.state_reason,
            external_id=query.external_id,
        )
        owners = await accounts.with_keys(tx, [endpoint.account for _, endpoint in rows])
    return query.page(
        rows,
        lambda row: row[:1],
        lambda row: views.endpoint(owners[row[1].account], row[1], whole_url),
    )


async def change_endpoint(
    engine: Engine,
    account_id: str,
    endpoint_id: str,
    change: models.EndpointChange,
    by_customer: bool = False,
) -> models.Endpoint:
    async with engine.locked(account_id) as (tx, locked):
        before = locked.endpoint(endpoint_id)
        after = check_change(engine.settings, before, change, by_customer)
        endpoint = editing.change(locked, before, after)
        await _record_change(tx, locked.account, before, after)
        await rematching.cancel_unwanted(tx, locked, endpoint_id, rematching.PAGE_ROWS)
    return views.endpoint(locked.account, endpoint)


async def _record_change(
    tx: Transaction, account: Account, before: Endpoint, after: Endpoint
) -> None:
    fields = audit.changed_fields(before.credentials, after.credentials)
    fields += audit.changed_fields(before, after)
    if changed := [name for name in fields if name not in ("credentials", "origin")]:
        origin = after.origin if "url" in changed else None
        await audit.record(tx, "endpoint.changed", account, after, changed=changed, origin=origin)


async def count_cancelled_by(
    engine: Engine,
    account_id: str,
    endpoint_id: str,
    change: models.EndpointChange,
    by_customer: bool = False,
) -> int | None:
    """How many deliveries a change would cancel, or None if it needs no warning.

    Those being sent are counted, because only a 2xx would save them.
    """
    async with engine.reading(account_id) as (tx, account):
        before = await read_endpoint(engine, tx, account, endpoint_id)
    after = check_change(engine.settings, before, change, by_customer)
    lane = account.ledger.lanes[endpoint_id]
    if editing.ends_all_waiting(engine.settings.all_policies[account.policy], before, after):
        return lane.backlog
    if not editing.narrows(before, after):
        return None
    return await rematching.count_unwanted(engine.store, after, lane) or None


async def remove_endpoint(engine: Engine, account_id: str, endpoint_id: str) -> None:
    async with engine.locked(account_id) as (tx, locked):
        endpoint = locked.endpoint(endpoint_id)
        editing.remove(locked, endpoint)
        await audit.record(tx, "endpoint.removed", locked.account, endpoint, origin=endpoint.origin)
    engine.endpoints.forget(locked.account.key)


async def activate_endpoint(engine: Engine, account_id: str, endpoint_id: str) -> models.Endpoint:
    async with engine.locked(account_id) as (tx, locked):
        before = locked.endpoint(endpoint_id)
        endpoint = states.activate(locked, before)
        if endpoint.state != before.state:
            await audit.record(tx, "endpoint.activated", locked.account, endpoint)
    return views.endpoint(locked.account, endpoint)


async def pause_endpoint(engine: Engine, account_id: str, endpoint_id: str) -> models.Endpoint:
    async with engine.locked(account_id) as (tx, locked):
        before = locked.endpoint(endpoint_id)
        endpoint = states.pause(locked, before)
        if endpoint.state != before.state:
            await audit.record(tx, "endpoint.paused", locked.account, endpoint)
    return views.endpoint(locked.account, endpoint)


async def reveal_secret(engine: Engine, account_id: str, endpoint_id: str) -> models.Secret:
    async with engine.locked(account_id) as (tx, locked):
        endpoint = locked.endpoint(endpoint_id)
        locked.log(endpoint, "secret_revealed")
        await audit.record(tx, "secret.revealed", locked.account, endpoint)
    return models.Secret(for_receiver(endpoint.credentials.secret))


async def rotate_secret(
    engine: Engine, account_id: str, endpoint_id: str, rotation: models.Rotation
) -> models.Secret:
    try:
        grace = parse_duration(rotation.grace)
    except ValueError as error:
        raise invalid("grace", f"{error}.") from None
    async with engine.locked(account_id) as (tx, locked):
        endpoint = locked.endpoint(endpoint_id)
        present_type = key_type_of(endpoint.credentials.secret)
        secret = _choose_secret(rotation.secret, rotation.key_type, present_type)
        editing.rotate(locked, endpoint, secret, grace)
        await audit.record(tx, "secret.rotated", locked.account, endpoint, grace=rotation.grace)
    return models.Secret(for_receiver(secret))


def _choose_secret(
    given: str | None, key_type: models.KeyType | None, usual_type: models.KeyType
) -> str:
    if given is None:
        return new_secret(secrets.token_bytes(32), key_type or usual_type)
    check_secret(given)
    if key_type not in (None, key_type_of(given)):
        raise invalid("key_type", "the `secret` is of the other type. Give only one of the two.")
    return given
