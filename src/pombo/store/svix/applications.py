"""Finding accounts by the names that Svix's API knows them by."""

from pombo.domain.records import Account
from pombo.store import accounts
from pombo.store.driver import Transaction
from pombo.store.migrate import set_fact
from pombo.store.svix.scanning import Found, Source, Window, scan

# The id and the key of the account that answers to the name $1. See `Account.svix_names`.
NAMED = """SELECT id, key FROM accounts WHERE svix_id = $1
    UNION ALL SELECT id, key FROM accounts WHERE svix_uid = $1
    UNION ALL SELECT id, key FROM accounts WHERE id = $1 AND svix_id IS NULL"""


async def ids_named(tx: Transaction, name: str) -> list[str]:
    """There is one at most, except inside a transaction that is about to be refused."""
    return [row[0] for row in await tx.fetch(NAMED, name)]


async def lock_names(tx: Transaction) -> None:
    """Names are in three columns, so no index keeps them unique. They change one at a time."""
    await set_fact(tx, "svix_names", "")


async def save_names(tx: Transaction, account: Account) -> None:
    sql = "UPDATE accounts SET svix_id = $2, svix_uid = $3 WHERE key = $1"
    await tx.fetch(sql, account.key, account.svix_id, account.svix_uid)


async def page(tx: Transaction, window: Window) -> Found[Account]:
    found = await scan(tx, window, Source("accounts", "key", []), "key", [("id IS NOT NULL",)])
    by_key = await accounts.with_keys(tx, [key for (key,) in found.values])
    return found.with_values(by_key[key] for (key,) in found.values)
