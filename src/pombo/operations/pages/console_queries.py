"""What the console shows of all accounts at once."""

from collections import defaultdict
from datetime import datetime
from typing import get_args

from msgspec import Struct

from pombo import models
from pombo.domain.ids import is_id
from pombo.domain.times import SECOND, to_datetime
from pombo.domain.words import Words
from pombo.engine import Engine
from pombo.operations import views
from pombo.operations.paging import Paging
from pombo.operations.trouble import period_start
from pombo.store import accounts
from pombo.store.history import overview
from pombo.telemetry import chart_totals

# No index finds a piece of a name, so a search reads this many accounts and then gives a cursor.
_SEARCHED = 5000


class Overview(Struct):
    starts: list[datetime]  # When each step of the charts begins.
    series: dict[str, list[int]]  # By the names in `chart_totals`; one amount for each step.
    failures: list[tuple[str, int]]  # Failed deliveries by reason, the commonest first.
    backlog: int
    overdue_s: int


async def get_overview(engine: Engine, step: int, steps: int) -> Overview:
    series: dict[str, list[int]] = defaultdict(lambda: [0] * steps)
    async with engine.store.read() as tx:
        since = period_start(tx.now, step, steps)
        for number, name, total, peak in await overview.totals(tx, since, step):
            if number < steps:
                series[name][number] = peak if name in chart_totals.PEAKS else total
        backlog, due_at = await accounts.backlog(tx)
    failures = [(name, sum(series[name])) for name in get_args(models.Reason) if name in series]
    return Overview(
        starts=[to_datetime(since + number * step) for number in range(steps)],
        series=series,
        failures=sorted(failures, key=lambda each: -each[1]),
        backlog=backlog,
        overdue_s=(tx.now - (due_at or tx.now)) // SECOND,
    )


async def search_accounts(engine: Engine, text: str, paging: Paging) -> models.Page[models.Account]:
    """Accounts whose id or name holds each word of the text.

    An exact id comes first, and then the accounts with an endpoint that has it as `external_id`.
    """
    words = Words(text)
    async with engine.store.read() as tx:
        exact = await accounts.get(tx, text) if is_id("account", text) else None
        known = [exact.key] if exact else []
        if text and text.isprintable():
            known += await overview.owners_of(tx, text, paging.limit)
        known = list(dict.fromkeys(known))[: paging.limit]
        keys = [] if paging.cursor else list(known)
        rows = await overview.account_names(tx, paging.before(), _SEARCHED)
        cursor = f"{rows[-1][0]:x}" if len(rows) == _SEARCHED else None
        for key, account_id, name in rows:
            if key not in known and words.are_in(account_id, name):
                if len(keys) == paging.limit:
                    cursor = f"{key + 1:x}"
                    break
                keys.append(key)
        found = await accounts.with_keys(tx, keys)
    return models.Page([views.account(found[key], tx.now) for key in keys], cursor)
