"""Reading Pombo's tables directly, so that the audit depends on none of its code."""

import asyncio
from contextlib import closing

import apsw
import asyncpg


class SqliteRecords:
    def __init__(self, data_dir):
        self._path = str(data_dir / "pombo.db")

    async def fetch(self, sql):
        return await asyncio.to_thread(self._run, sql, apsw.SQLITE_OPEN_READONLY)

    async def change(self, sql):
        await asyncio.to_thread(self._run, sql, apsw.SQLITE_OPEN_READWRITE)

    def _run(self, sql, flags):
        with closing(apsw.Connection(self._path, flags=flags)) as connection:
            connection.set_busy_timeout(5000)
            return connection.execute(sql).fetchall()


class PostgresRecords:
    def __init__(self, url):
        self._url = url

    async def fetch(self, sql):
        connection = await asyncpg.connect(self._url, server_settings={"search_path": "pombo"})
        try:
            return [tuple(row) for row in await connection.fetch(sql)]
        finally:
            await connection.close()

    change = fetch
