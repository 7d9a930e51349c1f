"""Which events are entered in the index that finds an account's events by type and environment.

An entry for every event would dirty one more page of the database for every publish. So an
account's events are counted off in blocks, and only the first of each type in a block is entered.
Every other event then comes less than `BLOCK` events after an entry of its own type and
environment, and a search finds it by reading that far from each entry.
"""

from pombo.domain.records import Ledger

BLOCK = 64
_MAX_REMEMBERED = 8  # This keeps the ledger small. Events of further types are all entered.


def needs_entry(ledger: Ledger, event_type: str, environment: str) -> bool:
    """Count one more event of the account, and say whether to enter it."""
    if ledger.block_left == 0:
        ledger.block_left, ledger.block_types = BLOCK, []
    ledger.block_left -= 1
    name = f"{event_type} {environment}"
    if name in ledger.block_types:
        return False
    if len(ledger.block_types) < _MAX_REMEMBERED:
        ledger.block_types.append(name)
    return True
