"""An application that writes to the outbox, with only the rights that the manual grants."""

import re
from contextlib import AsyncExitStack

import asyncpg
import pytest

postgres_only = pytest.mark.parametrize("database", ["postgres"], indirect=True)

REJECTS = "/v1/outbox/rejects"


@pytest.fixture
def manual(pytestconfig):
    return (pytestconfig.rootpath / "docs/outbox.md").read_text()


@pytest.fixture
async def shop_url(world, database, postgres, manual):
    await world.account(policy="simple", envelope="none")
    await world.endpoint()
    postgres.sql("DROP ROLE IF EXISTS shop; CREATE ROLE shop LOGIN")
    postgres.sql("".join(re.findall(r"(?m)^GRANT [^;]*;", manual)), database)
    return database.replace("pombo@", "shop@")


@pytest.fixture
async def connect(shop_url):
    async with AsyncExitStack() as stack:

        async def connect(then="SELECT"):
            connection = await asyncpg.connect(shop_url)
            stack.push_async_callback(connection.close)
            await connection.execute(then)
            return connection

        yield connect


async def insert(connection, data="{}", **columns):
    row = {"account": "acme", "type": "order.paid", "data": str(data), **columns}
    values = [f"${n}::text" + "::timestamptz" * (c == "occurred_at") for n, c in enumerate(row, 1)]
    sql = f"INSERT INTO pombo.outbox ({', '.join(row)}) VALUES ({', '.join(values)})"
    await connection.execute(sql, *row.values())


async def bodies(world):
    await world.settle()
    return [sent.request.body.decode() for sent in world.sender.sent]
