"""API keys: the admin key from the settings, and those made through the API."""

import hmac
import re
import secrets
from hashlib import sha256

import structlog

from pombo import models
from pombo.domain.ids import checked_id
from pombo.domain.refusal import Refusal, not_found
from pombo.domain.times import to_datetime
from pombo.engine import Engine
from pombo.operations.paging import Paging
from pombo.store.access import audit, keys

MAX_KEYS = 1000
_ADMIN_KEY = audit.Who("api", "admin")
_MADE_HERE = re.compile(rb"pombo_[0-9a-f]{64}")

log = structlog.get_logger()


def _digest(key: bytes) -> bytes:
    """A key is 256 random bits, so a slow or salted hash would add nothing."""
    return sha256(key).digest()


async def scope_of(engine: Engine, key: bytes) -> models.Scope:
    """Check an API key, and name it in the audit log for whatever this task does next."""
    admin_key = engine.settings.api_key
    if admin_key and hmac.compare_digest(key, admin_key.encode()):
        audit.act_as(_ADMIN_KEY)
        return "admin"
    cache, digest = engine.context.cache, _digest(key)
    if digest not in cache.scopes and engine.store.shared and _MADE_HERE.fullmatch(key):
        await cache.catch_up()  # Another node may have made it a moment ago.
    if found := cache.scopes.get(digest):
        scope, who = found
        audit.act_as(who)
        return scope
    raise Refusal("unauthorized", "Send a valid API key as `Authorization: Bearer <key>`.")


def require(needed: str, granted: str) -> None:
    if granted not in ("admin", needed):
        raise Refusal("forbidden", f"This route needs a key with the scope {needed}.")


async def create_key(engine: Engine, new: models.NewKey) -> models.CreatedKey:
    key_id, key = f"key_{secrets.token_hex(10)}", f"pombo_{secrets.token_hex(32)}"
    async with engine.context.cache.changing() as tx:
        if await keys.count(tx) >= MAX_KEYS:
            raise Refusal("key_limit", f"There can be {MAX_KEYS:,} keys at most. Revoke one.")
        await keys.add(tx, key_id, new.name, new.scope, _digest(key.encode()))
        await audit.record(tx, "key.created", None, key_id, name=new.name, scope=new.scope)
    log.info("key created", id=key_id, scope=new.scope)
    return models.CreatedKey(key_id, new.name, new.scope, to_datetime(tx.now), key)


async def list_keys(engine: Engine, paging: Paging) -> models.Page[models.Key]:
    async with engine.store.read() as tx:
        rows = await keys.page(tx, paging.before(), paging.limit + 1)
    return paging.page(rows, lambda row: row[:1], lambda row: row[1])


async def revoke_key(engine: Engine, key_id: str) -> None:
    async with engine.context.cache.changing() as tx:
        if not (name := await keys.delete(tx, checked_id("key", key_id))):
            raise not_found("key")
        await audit.record(tx, "key.revoked", None, key_id, name=name)
    log.info("key revoked", id=key_id)
