"""API keys."""

import hmac

from pombo.engine import Engine
from pombo.models import Scope
from pombo.rules.refusal import Refusal


async def scope_of(engine: Engine, key: bytes) -> Scope:
    admin_key = engine.settings.api_key
    if admin_key and hmac.compare_digest(key, admin_key.encode()):
        return "admin"
    raise Refusal("unauthorized", "Send a valid API key as `Authorization: Bearer <key>`.")
