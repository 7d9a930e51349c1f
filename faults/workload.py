"""The accounts, policies and events that every fault runs under."""

TIMEOUT_S = 2
LEASE_S = TIMEOUT_S + 5
ENDPOINT_SLOTS = 3
ACCOUNT_SLOTS = 3  # Fewer than its two endpoints could use, so that this limit binds too.
QUOTA = 150
BACKLOG = 100

ACCOUNTS = [f"account-{number}" for number in range(24)]
PULLING = [f"pulling-{number}" for number in range(4)]  # Only some faults have these.
CAPPED = "capped"  # It is sent more than its quota and its backlog allow.

# Every account has a plain endpoint that takes all types, and an ordered one that takes only these.
ORDERED_TYPE = "order.placed"
PLAIN_TYPE = "item.changed"

PADDING = "x" * 1000

CONFIG = f"""
default_policy = "quick"

[policies.quick]
extends = "simple"
envelope = "none"
timeout = "{TIMEOUT_S}s"
schedule = {["50ms"] * 50}
endpoint_concurrency = {ENDPOINT_SLOTS}
account_concurrency = {ACCOUNT_SLOTS}

[policies.large]
extends = "quick"
max_endpoints = 1000

[policies.capped]
extends = "quick"
daily_attempts = {QUOTA}
max_backlog = {BACKLOG}
"""


def data(number):
    """An event's data. Its number identifies it even if Pombo never answered with an id."""
    return f'{{"number":{number},"padding":"{PADDING}"}}'


def plain(account):
    return f"/{account}/plain"


def ordered(account):
    return f"/{account}/ordered"


def account_of(path):
    return path.split("/")[1]


def is_ordered(path):
    return path.endswith("/ordered")


def is_pulled(path):
    return account_of(path) in PULLING


def slots(path):
    return 1 if is_ordered(path) else ENDPOINT_SLOTS


def paths(account, event_type):
    """The endpoints that an event must reach."""
    return (plain(account), ordered(account)) if event_type == ORDERED_TYPE else (plain(account),)


def create_accounts(http, receiver_url):
    """Gives each endpoint's path at the receiver, by its id."""
    endpoints = {}
    for account in (*ACCOUNTS, CAPPED):
        made = create_account(http, account, lambda path: {"url": receiver_url + path})
        endpoints |= {endpoint["id"]: path for path, endpoint in made.items()}
    return endpoints


def create_account(http, account, fields_of):
    """Gives its endpoints by their paths. `fields_of(path)` says where each one delivers."""
    policy, made = "capped" if account == CAPPED else "quick", {}
    http.put(f"/v1/accounts/{account}", json={"policy": policy}).raise_for_status()
    for path in paths(account, ORDERED_TYPE):
        new = fields_of(path) | {"ordered": is_ordered(path)}
        if is_ordered(path):
            new["event_types"] = [ORDERED_TYPE]
        answer = http.post(f"/v1/accounts/{account}/endpoints", json=new)
        made[path] = answer.raise_for_status().json()
    return made
