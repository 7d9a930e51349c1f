"""Holds: no attempt starts while one is in place, and sending speeds up gradually afterwards.

An account is held by its own hold, by the hold on the whole service, or by both. When the
service's hold is lifted, the accounts resume at different moments. From the moment that an account
resumes, each of its endpoints has one slot, then two, then four, up to its policy's limit.
"""

from msgspec import Struct

from pombo.domain.records import Account
from pombo.domain.times import MILLISECOND, MINUTE, SECOND

# Lifting a hold wakes the accounts. They also look for themselves this often, in case the node
# that lifted it died before it had woken them all.
RECHECK = 5 * MINUTE

_DOUBLING = 2 * SECOND
_LAST_DOUBLING = 30
_SPREAD_PER_ACCOUNT = 10 * MILLISECOND
_LONGEST_SPREAD = 30 * SECOND
# The fractional parts of this number's multiples are spread evenly, however many are taken.
_GOLDEN_RATIO = 0.6180339887498949


class ServiceHold(Struct, frozen=True, omit_defaults=True):
    held_at: int | None = None  # None unless the hold is in place.
    reason: str | None = None
    released_at: int = 0
    spread: int = 0  # The accounts resume within this long after `released_at`.


NEVER_HELD = ServiceHold()


def released(now: int, waiting_accounts: int) -> ServiceHold:
    spread = max(0, waiting_accounts - 1) * _SPREAD_PER_ACCOUNT
    return ServiceHold(released_at=now, spread=min(spread, _LONGEST_SPREAD))


def is_held(account: Account, service: ServiceHold) -> bool:
    return account.held_at is not None or service.held_at is not None


def resumes_at(account: Account, service: ServiceHold) -> int:
    """When the account could send again after its latest hold. Zero if it was never held."""
    own_delay = int(account.key * _GOLDEN_RATIO % 1 * service.spread)
    return max(account.released_at, service.released_at + own_delay)


def slots_after(elapsed: int, usual: int) -> int:
    """How many attempts an endpoint may have in flight, `elapsed` after its account resumed."""
    doublings = elapsed // _DOUBLING
    return usual if doublings > _LAST_DOUBLING else min(usual, 1 << max(0, doublings))
