"""Operations on endpoints."""

import secrets

from msgspec import UNSET
from msgspec.structs import asdict, replace

from pombo import models
from pombo.domain.headers import check_headers
from pombo.domain.metadata import check_metadata
from pombo.domain.records import Account, Credentials, Endpoint
from pombo.domain.refusal import invalid, not_found
from pombo.domain.signatures import check_secret, for_receiver, key_type_of, new_secret
from pombo.domain.times import parse_duration
from pombo.domain.urls import mask_url, normalize_url
from pombo.engine import Engine, rematching
from pombo.engine.turn.intake import choose_environment
from pombo.operations import views
from pombo.operations.paging import Paging, TimedPaging
from pombo.rules import editing, states
from pombo.store import Transaction, accounts


class EndpointQuery(TimedPaging):
    """`since` and `until` are compared with `state_since`."""

    state: models.EndpointState | None = None
    state_reason: models.StateReason | None = None
    external_id: models.Label | None = None


class AccountEndpointQuery(Paging):
    external_id: models.Label | None = None


async def create_endpoint(
    engine: Engine, account_id: str, new: models.NewEndpoint
) -> models.CreatedEndpoint:
    _refuse_masks(new)
    new = replace(new, url=normalize_url(new.url, engine.settings.network))
    check_headers(new.headers)
    check_metadata(new.metadata)
    _check_signature(engine, new.signature)
    environment = choose_environment(engine.settings, new.environment)
    secret = _choose_secret(new.secret, new.key_type, "hmac")
    async with engine.locked(account_id) as (_, locked):
        endpoint = editing.create(locked, new, environment, secret)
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
        after = _edited(engine, before, change)
        if by_customer:
            _require_headers_again(before, after, change)
        endpoint = editing.change(locked, before, after)
        await rematching.cancel_unwanted(tx, locked, endpoint_id, rematching.PAGE_ROWS)
    return views.endpoint(locked.account, endpoint)


async def count_cancelled_by(
    engine: Engine, account_id: str, endpoint_id: str, change: models.EndpointChange
) -> int | None:
    """How many pending deliveries a change would cancel, or None if it needs no warning."""
    async with engine.reading(account_id) as (tx, account):
        before = await read_endpoint(engine, tx, account, endpoint_id)
    after, lane = _edited(engine, before, change), account.ledger.lanes[endpoint_id]
    if editing.ends_all_waiting(engine.settings.all_policies[account.policy], before, after):
        return lane.pending
    if not editing.narrows(before, after):
        return None
    return await rematching.count_unwanted(engine.store, after, lane) or None


async def remove_endpoint(engine: Engine, account_id: str, endpoint_id: str) -> None:
    async with engine.locked(account_id) as (_, locked):
        editing.remove(locked, locked.endpoint(endpoint_id))
    engine.endpoints.forget(locked.account.key)


async def activate_endpoint(engine: Engine, account_id: str, endpoint_id: str) -> models.Endpoint:
    async with engine.locked(account_id) as (_, locked):
        endpoint = states.activate(locked, locked.endpoint(endpoint_id))
    return views.endpoint(locked.account, endpoint)


async def pause_endpoint(engine: Engine, account_id: str, endpoint_id: str) -> models.Endpoint:
    async with engine.locked(account_id) as (_, locked):
        endpoint = states.pause(locked, locked.endpoint(endpoint_id))
    return views.endpoint(locked.account, endpoint)


async def reveal_secret(engine: Engine, account_id: str, endpoint_id: str) -> models.Secret:
    async with engine.locked(account_id) as (_, locked):
        endpoint = locked.endpoint(endpoint_id)
        locked.log(endpoint, "secret_revealed")
    return models.Secret(for_receiver(endpoint.credentials.secret))


async def rotate_secret(
    engine: Engine, account_id: str, endpoint_id: str, rotation: models.Rotation
) -> models.Secret:
    try:
        grace = parse_duration(rotation.grace)
    except ValueError as error:
        raise invalid("grace", f"{error}.") from None
    async with engine.locked(account_id) as (_, locked):
        endpoint = locked.endpoint(endpoint_id)
        present_type = key_type_of(endpoint.credentials.secret)
        secret = _choose_secret(rotation.secret, rotation.key_type, present_type)
        editing.rotate(locked, endpoint, secret, grace)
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


def _check_signature(engine: Engine, signature: models.ExtraSignature | None) -> None:
    if signature and signature.scheme not in engine.settings.signatures:
        raise invalid("signature.scheme", "declare it under [signatures] in the configuration.")


def _edited(engine: Engine, before: Endpoint, change: models.EndpointChange) -> Endpoint:
    change = _unmasked(change, before.credentials)
    _refuse_masks(change)
    if change.url is not UNSET and change.url != before.credentials.url:
        change.url = normalize_url(change.url, engine.settings.network)
    if change.headers is not UNSET:
        check_headers(change.headers)
    if change.metadata is not UNSET:
        check_metadata(change.metadata)
    if change.signature is not UNSET:
        _check_signature(engine, change.signature)
    return editing.edited(before, change)


def _require_headers_again(
    before: Endpoint, after: Endpoint, change: models.EndpointChange
) -> None:
    """A customer may not read header values, so may not send them to another server either."""
    keeps_values = change.headers is UNSET or models.MASK in change.headers.values()
    if after.origin != before.origin and after.credentials.headers and keeps_values:
        raise invalid(
            "headers", "give their values again for the new host.", "headers_for_new_host"
        )


def _unmasked(change: models.EndpointChange, stored: Credentials) -> models.EndpointChange:
    """A form, or a script, that sends back what it was shown must not overwrite it with masks."""
    url, headers = change.url, change.headers
    if url is not UNSET and url.strip() == mask_url(stored.url):
        url = stored.url
    if headers is not UNSET:
        known = {name.lower(): value for name, value in stored.headers.items()}
        headers = {
            name: known.get(name.lower(), value) if value == models.MASK else value
            for name, value in headers.items()
        }
    return replace(change, url=url, headers=headers)


def _refuse_masks(given: models.NewEndpoint | models.EndpointChange) -> None:
    if given.url is not UNSET and f"//{models.MASK}@" in given.url:
        raise invalid("url", "its credentials are masked. Give them again with the new URL.")
    if given.headers is not UNSET and models.MASK in given.headers.values():
        raise invalid("headers", "a new header's value is masked. Give the real value.")
