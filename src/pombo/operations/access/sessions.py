"""Who may use the portal and the console: single-use links, and the sessions they become."""

import hmac
import secrets
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from pombo import models
from pombo.domain.refusal import Refusal, invalid
from pombo.domain.times import DAY, HOUR, MINUTE, NEVER, SECOND, parse_duration, to_datetime
from pombo.engine import Engine
from pombo.engine.turn.intake import choose_environment
from pombo.operations import views
from pombo.operations.accounts import lock_account
from pombo.store import Transaction, accounts
from pombo.store.access import audit, sessions
from pombo.store.access.sessions import Grant

Realm = Literal["portal", "console"]
_Kind = Literal["link", "session"]

_LIFE: dict[_Kind, int] = {"link": 15 * MINUTE, "session": 12 * HOUR}
_LONGEST_LINK = 7 * DAY


class Session(Struct, frozen=True):
    grant: Grant
    account: models.Account | None  # None in the console.


async def create_portal_link(
    engine: Engine,
    account_id: str,
    new: models.NewPortalLink,
    console_token: str | None = None,
    feature_flags: Sequence[str] = (),
    limits_session: bool = False,
) -> models.PortalLink:
    """With the token of a console session, the link and its session end when that one does.

    With `limits_session`, the session also ends at the time when the link would have.
    """
    life = _link_life(new.expires_in)
    environment = new.environment and choose_environment(engine.settings, new.environment)
    from_console = audit.acting().via == "console"
    async with engine.store.write() as tx:
        account = await lock_account(tx, account_id)
        grant = Grant(account.key, environment, new.read_only, new.locale, new.actor, from_console)
        ends_at = tx.now + life if limits_session else None
        grant = replace(grant, feature_flags=",".join(feature_flags) or None, ends_at=ends_at)
        if console_token:
            opener = _digest(engine, "console", "session", console_token)
            grant = replace(grant, opened_by=_tie_to_admin_key(engine, opener))
        details = {"actor": new.actor, "read_only": new.read_only}
        await audit.record(tx, "portal_link.created", account, None, environment, **details)
        token = await _issue(engine, tx, "portal", "link", grant, life)
    url = f"{engine.settings.public_url or ''}/portal/link/{token}"
    return models.PortalLink(url, to_datetime(tx.now + life))


def _link_life(expires_in: str) -> int:
    try:
        life = parse_duration(expires_in)
    except ValueError as error:
        raise invalid("expires_in", f"{error}.") from None
    if not SECOND <= life <= _LONGEST_LINK:
        raise invalid("expires_in", "a link can last from 1s to 7d.")
    return life


async def create_console_link(engine: Engine) -> str:
    """Make a link that signs in to the console, and return its path."""
    async with engine.store.write() as tx:
        return f"/console/link/{await _issue(engine, tx, 'console', 'link', Grant())}"


async def read_link(engine: Engine, realm: Realm, token: str) -> Grant:
    """What a link would allow. Reading it does not use it up."""
    async with engine.store.read() as tx:
        return (await _read(engine, tx, realm, "link", token)).grant


async def use_link(engine: Engine, realm: Realm, token: str) -> str:
    """Use up a link, and return the token of the session that replaces it."""
    grant = await read_link(engine, realm, token)
    async with engine.store.write() as tx:
        # This locks the account, so that a revocation ends either the link or its session.
        await _record(tx, "session.started", grant)
        link = _digest(engine, realm, "link", token)
        if not await sessions.take(tx, link):
            raise _ended()
        return await _issue(engine, tx, realm, "session", replace(grant, link=link))


async def end_link(engine: Engine, token: str) -> None:
    """End a link to the portal or, if it has been used, the session that it became."""
    link = _digest(engine, "portal", "link", token)
    async with engine.store.write() as tx:
        grant = await sessions.of_link(tx, link)
        if grant is None:
            raise _ended()
        await _record(tx, "session.ended", grant)
        await sessions.end_link(tx, link)


async def sign_in(engine: Engine, admin_key: str) -> str:
    """Check the admin key, and return the token of a new console session."""
    if not hmac.compare_digest(admin_key.encode(), _admin_key(engine)):
        raise Refusal("unauthorized", "That is not the admin key.")
    async with engine.store.write() as tx:
        await _record(tx, "session.started", Grant())
        return await _issue(engine, tx, "console", "session", Grant())


async def read_session(engine: Engine, realm: Realm, token: str) -> Session:
    async with engine.store.read() as tx:
        return await _read(engine, tx, realm, "session", token)


async def sign_out(engine: Engine, realm: Realm, token: str) -> None:
    grant = (await read_session(engine, realm, token)).grant
    async with engine.store.write() as tx:
        await _record(tx, "session.ended", grant)
        await sessions.take(tx, _digest(engine, realm, "session", token))


async def revoke_sessions(engine: Engine, account_id: str) -> None:
    async with engine.locked(account_id) as (tx, locked):
        await sessions.revoke(tx, locked.account.key)
        await audit.record(tx, "portal_sessions.revoked", locked.account)


async def _record(tx: Transaction, action: models.AuditAction, grant: Grant) -> None:
    """Lock the grant's account, if it has one, and record what its holder did."""
    account = None
    if grant.account is not None:
        found = (await accounts.with_keys(tx, [grant.account])).get(grant.account)
        account = await lock_account(tx, found.id) if found else None
        if account is None or account.key != grant.account:
            raise _ended()
    audit.act_as(grant.who)
    await audit.record(tx, action, account, None, grant.environment)


async def _issue(
    engine: Engine,
    tx: Transaction,
    realm: Realm,
    kind: _Kind,
    grant: Grant,
    life: int | None = None,
) -> str:
    token = secrets.token_hex(24)
    expires_at = min(tx.now + (life or _LIFE[kind]), grant.ends_at or NEVER)
    await sessions.add(tx, _digest(engine, realm, kind, token), expires_at, grant)
    return token


async def _read(engine: Engine, tx: Transaction, realm: Realm, kind: _Kind, token: str) -> Session:
    grant = await sessions.get(tx, _digest(engine, realm, kind, token))
    if grant is None:
        raise _ended()
    if grant.opened_by:
        opener = grant.opened_by.partition(" ")[0]
        same_key = grant.opened_by == _tie_to_admin_key(engine, opener)
        if not (same_key and await sessions.get(tx, opener)):
            raise _ended()
    if grant.account is None:
        return Session(grant, None)
    account = (await accounts.with_keys(tx, [grant.account])).get(grant.account)
    if account is None:
        raise _ended()
    return Session(grant, views.account(account, tx.now))


def _digest(engine: Engine, realm: Realm, kind: _Kind, token: str) -> str:
    """The console's digests are keyed by the admin key, so changing that key ends them all."""
    key = _admin_key(engine) if realm == "console" else b""
    return hmac.new(key, f"{realm} {kind} {token}".encode(), "sha256").hexdigest()


def _tie_to_admin_key(engine: Engine, digest: str) -> str:
    """A console session's row outlives a change of the admin key, but this value does not."""
    return f"{digest} {_digest(engine, 'console', 'session', digest)}"


def _admin_key(engine: Engine) -> bytes:
    assert engine.settings.api_key is not None
    return engine.settings.api_key.encode()


def _ended() -> Refusal:
    return Refusal("unauthorized", "This link or session has ended. Ask for a new link.")
