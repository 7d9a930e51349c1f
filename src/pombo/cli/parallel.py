"""Work on many accounts at once, so that round trips and slow receivers do not add up."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from pombo.client import PomboError
from pombo.domain.refusal import Refusal

T = TypeVar("T")
R = TypeVar("R")

_THREADS = 8
# These statuses concern one item. Any other, such as 401, would fail every item, so it ends the
# run.
_OWN_FAULTS = (404, 409, 413, 422, 429)


def by_account(
    items: Iterable[T], account_of: Callable[[T], str], work: Callable[[T], R]
) -> Iterator[tuple[T, R | Refusal | PomboError]]:
    """Yields each item with its result or its refusal. One account's items run one by one."""
    from concurrent.futures import ThreadPoolExecutor

    def attempt(item: T) -> R | Refusal | PomboError:
        try:
            return work(item)
        except (Refusal, PomboError) as error:
            if error.status not in _OWN_FAULTS:
                raise
            return error

    groups = defaultdict(list)
    for item in items:
        groups[account_of(item)].append(item)
    pool = ThreadPoolExecutor(_THREADS)
    try:
        for done in pool.map(lambda group: [(i, attempt(i)) for i in group], groups.values()):
            yield from done
    finally:
        pool.shutdown(cancel_futures=True)
