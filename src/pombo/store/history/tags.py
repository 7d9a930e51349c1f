"""The table that finds events by their tags. Each event's own row lists its tags too."""

from collections.abc import Iterable

from pombo.domain.records import TAG_SEPARATOR, Event
from pombo.store.driver import Row, Transaction, Write

INSERT = Write("tags", ("tag", "account", "created_at"))


def rows_of(events: Iterable[Event]) -> list[Row]:
    return [(tag, e.account, e.created_at) for e in events if e.tags for tag in e.tag_names]


async def delete(tx: Transaction, events: Iterable[Row]) -> None:
    """Each event is given as its columns `tags`, `account` and `created_at`."""
    await tx.execute_each(
        "DELETE FROM tags WHERE tag = $1 AND account = $2 AND created_at = $3",
        [(tag, *event) for tags, *event in events if tags for tag in tags.split(TAG_SEPARATOR)],
    )


async def erase(tx: Transaction, event: Event) -> None:
    """The event's row is changed first, because retention locks the two tables in that order."""
    if event.tags:
        await tx.fetch("UPDATE events SET tags = NULL WHERE id = $1", event.id)
        await delete(tx, [(event.tags, event.account, event.created_at)])
