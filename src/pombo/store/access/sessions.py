"""Sign-in links and sessions. Both are rows of `passes`: a token's digest and what it allows."""

from msgspec import Struct
from msgspec.structs import astuple

from pombo.models import Locale
from pombo.store.access.audit import Who
from pombo.store.columns import columns, insert
from pombo.store.driver import Transaction


class Grant(Struct, frozen=True):
    account: int | None = None  # An account's key, which is never used again. None: the console.
    environment: str | None = None
    read_only: bool = False
    locale: Locale | None = None
    actor: str | None = None  # The platform's name for the person who was given the link.
    from_console: bool = False  # An operator opened this customer's portal.
    opened_by: str | None = None  # Names that operator's session, with which this one ends.
    feature_flags: str | None = None  # Joined by commas. They reveal event types that have them.
    ends_at: int | None = None  # The session that a link becomes does not last beyond this.
    link: str | None = None  # The digest of the link that this session came from.

    @property
    def who(self) -> Who:
        by_operator = self.account is None or self.from_console
        return Who("console" if by_operator else "portal", actor=self.actor)


_INSERT = insert("passes", ("digest", "expires_at", *Grant.__struct_fields__))
_LIVE = "FROM passes WHERE digest = $1 AND expires_at > $2"


async def add(tx: Transaction, digest: str, expires_at: int, grant: Grant) -> None:
    await tx.fetch(_INSERT, digest, expires_at, *astuple(grant))


async def get(tx: Transaction, digest: str) -> Grant | None:
    rows = await tx.fetch(f"SELECT {columns(Grant)} {_LIVE}", digest, tx.now)
    return Grant(*rows[0]) if rows else None


async def take(tx: Transaction, digest: str) -> bool:
    """Delete a link or a session. If several transactions try at once, only one gets True."""
    return bool(await tx.fetch(f"DELETE {_LIVE} RETURNING 1", digest, tx.now))


async def revoke(tx: Transaction, account_key: int) -> None:
    await tx.fetch("DELETE FROM passes WHERE account = $1", account_key)


async def of_link(tx: Transaction, link: str) -> Grant | None:
    """What a link allows, whether it is still a link or has become a session."""
    sql = f"""SELECT {columns(Grant)} FROM passes
        WHERE (digest = $1 OR link = $1) AND expires_at > $2"""
    rows = await tx.fetch(sql, link, tx.now)
    return Grant(*rows[0]) if rows else None


async def end_link(tx: Transaction, link: str) -> None:
    await tx.fetch("DELETE FROM passes WHERE digest = $1 OR link = $1", link)
