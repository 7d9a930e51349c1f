"""The tokens of pull endpoints. Their digests are kept with the endpoint's other credentials."""

import hmac
import re
import secrets
from hashlib import sha256
from typing import NamedTuple

from msgspec.structs import asdict, replace

from pombo import models
from pombo.domain.records import Endpoint, PullToken
from pombo.domain.refusal import Refusal, invalid, not_found
from pombo.domain.times import to_datetime
from pombo.engine import Engine
from pombo.operations.endpoints import read_endpoint
from pombo.rules.locked_account import LockedAccount
from pombo.store.access import audit

# The digits of the endpoint's id, and then 256 random bits.
_FORM = re.compile(rb"pull_([0-9a-f]{20})[0-9a-f]{64}")


class Bearer(NamedTuple):
    """A token that a request came with. It has the right form, but may be wrong or revoked."""

    endpoint_id: str
    digest: str

    @classmethod
    def of(cls, token: bytes) -> "Bearer":
        if not (parts := _FORM.fullmatch(token)):
            raise wrong_token()
        return cls(f"ep_{parts[1].decode()}", sha256(token).hexdigest())

    def endpoint_among(self, endpoints: dict[str, Endpoint]) -> Endpoint:
        """The endpoint that the token opens."""
        if endpoint := endpoints.get(self.endpoint_id):
            for token in endpoint.credentials.tokens:
                if hmac.compare_digest(token.digest, self.digest):
                    return endpoint
        raise wrong_token()


def wrong_token() -> Refusal:
    detail = "Send a valid token of a pull endpoint as `Authorization: Bearer <token>`."
    return Refusal("unauthorized", detail)


async def create_token(
    engine: Engine, account_id: str, endpoint_id: str, new: models.NewToken
) -> models.CreatedToken:
    async with engine.locked(account_id) as (tx, locked):
        endpoint = locked.endpoint(endpoint_id)
        if not endpoint.is_pulled:
            raise invalid("id", "only an endpoint whose `kind` is pull has tokens.")
        if len(endpoint.credentials.tokens) >= models.MAX_TOKENS:
            detail = f"An endpoint can have {models.MAX_TOKENS} tokens at most. Revoke one."
            raise Refusal("token_limit", detail)
        text = f"pull_{endpoint.id.removeprefix('ep_')}{secrets.token_hex(32)}"
        digest = Bearer.of(text.encode()).digest
        token = PullToken(f"tok_{secrets.token_hex(10)}", new.name, locked.now, digest)
        _save(locked, endpoint, [token, *endpoint.credentials.tokens])
        await audit.record(tx, "token.created", locked.account, endpoint, token=token.id)
    return models.CreatedToken(**asdict(_view(token)), token=text)


async def list_tokens(engine: Engine, account_id: str, endpoint_id: str) -> list[models.Token]:
    async with engine.reading(account_id) as (tx, account):
        endpoint = await read_endpoint(engine, tx, account, endpoint_id)
    return list(map(_view, endpoint.credentials.tokens))


async def revoke_token(engine: Engine, account_id: str, endpoint_id: str, token_id: str) -> None:
    async with engine.locked(account_id) as (tx, locked):
        endpoint = locked.endpoint(endpoint_id)
        kept = [each for each in endpoint.credentials.tokens if each.id != token_id]
        if kept == endpoint.credentials.tokens:
            raise not_found("token")
        _save(locked, endpoint, kept)
        await audit.record(tx, "token.revoked", locked.account, endpoint, token=token_id)


def _save(locked: LockedAccount, endpoint: Endpoint, tokens: list[PullToken]) -> None:
    locked.put_endpoint(endpoint, credentials=replace(endpoint.credentials, tokens=tokens))


def _view(token: PullToken) -> models.Token:
    return models.Token(token.id, token.name, to_datetime(token.created_at))
