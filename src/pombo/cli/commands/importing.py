"""`pombo endpoints import`."""

from __future__ import annotations

from collections import Counter
from itertools import islice
from typing import TYPE_CHECKING, Any, BinaryIO, get_args

import click
from msgspec import UNSET, UnsetType

from pombo.cli.import_file import read_records
from pombo.cli.options import config_option, dry_run_option, remote, settings_from
from pombo.cli.output import Output, warn
from pombo.cli.parallel import by_account
from pombo.client import PomboError
from pombo.domain.addresses import Network
from pombo.domain.headers import check_headers
from pombo.domain.metadata import check_metadata
from pombo.domain.refusal import Refusal, invalid
from pombo.domain.signatures import check_secret
from pombo.domain.urls import normalize_url
from pombo.models import AccountId, EndpointState, Envelope, Label, Metadata, NewEndpoint, Rate

if TYPE_CHECKING:
    from pombo.client import Pombo
    from pombo.config import Settings

_CHUNK_LINES = 200
_ANY_NETWORK = Network(allow=("0.0.0.0/0", "::/0"), allow_http=True)


class EndpointLine(NewEndpoint, kw_only=True):
    """The fields from `account_name` on are for an account that has to be created."""

    account: AccountId
    external_id: Label
    verified: bool = True
    # Off by default, because an imported endpoint's receiver was written for another sender and
    # will not answer Pombo's challenge.
    challenge: bool = False
    state: Any = None  # Checked later, in any letter case, since exports often use capitals.
    account_name: Label | UnsetType | None = UNSET
    policy: Label | UnsetType = UNSET
    envelope: Envelope | UnsetType = UNSET
    svix_headers: bool | UnsetType = UNSET
    account_metadata: Metadata | UnsetType = UNSET
    account_rate_per_second: Rate | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        if self.state is not None:
            self.state = str(self.state).strip().lower()
            if self.state not in get_args(EndpointState):
                raise ValueError(f"`state`: use one of {', '.join(get_args(EndpointState))}")


@click.command("import")
@click.argument("file", type=click.File("rb"))
@dry_run_option
@config_option("The server's configuration, so that --dry-run can check the lines against it.")
@remote
def import_endpoints(
    pombo: Pombo, out: Output, file: BinaryIO, dry_run: bool, config: str | None
) -> None:
    """Bring in endpoints from CSV, JSON Lines or a JSON array, and create their accounts.

    It is safe to repeat: an endpoint whose external_id is in its account is left as it is.

    \b
    Each endpoint has at least these fields:
      account,external_id,url
      acme,17,https://example.com/webhooks
    """
    lines = read_records(file, EndpointLine, "Checking" if dry_run else "Importing")
    work = _Import(pombo, settings_from(config) if config else None, dry_run, lines.unit)
    created: Counter[bool] = Counter()
    unread = iter(lines)
    while chunk := list(islice(unread, _CHUNK_LINES)):
        try:
            results = list(by_account(chunk, lambda item: item[1].account, lambda i: work.take(*i)))
        except PomboError:
            first, last = chunk[0][0], chunk[-1][0]
            warn(f"Stopped in {lines.unit}s {first} to {last}. Run it again to carry on.")
            raise
        for (number, _), result in sorted(results, key=lambda each: each[0][0]):
            if isinstance(result, bool):
                created[result] += 1
            else:
                lines.refuse(number, f"{result.detail} ({result.code})")
    if dry_run and not config:
        warn("Give --config to also check HTTPS, addresses, names from it and endpoint limits.")
    summary = {
        "accounts_created": len(work.new_accounts),
        "endpoints_created": created[True],
        "already_there": created[False],
        "bad_lines": lines.bad,
    }
    out.line(
        summary | {"dry_run": dry_run},
        f"{'Would create' if dry_run else 'Created'} accounts: {len(work.new_accounts):,}, "
        f"endpoints: {created[True]:,}. Already there: {created[False]:,}. "
        f"Bad {lines.unit}s: {lines.bad:,}.",
    )
    if lines.bad:
        raise SystemExit(1)


class _Account:
    def __init__(self, policy: str | UnsetType) -> None:
        self.policy = policy
        self.external_ids: set[str | None] = set()
        self.environments: list[str | None] = []


class _Import:
    def __init__(self, pombo: Pombo, settings: Settings | None, dry_run: bool, unit: str) -> None:
        self._pombo, self._settings, self._dry_run = pombo, settings, dry_run
        self._unit = unit
        self._accounts: dict[str, _Account] = {}
        self._first_lines: dict[tuple[str, str], int] = {}
        self.new_accounts: set[str] = set()

    def take(self, number: int, line: EndpointLine) -> bool:
        """Import one line, and return whether its endpoint is new.

        Several threads may call this at once, for lines of different accounts.
        """
        first = self._first_lines.setdefault((line.account, line.external_id), number)
        if first != number:
            raise invalid(
                "external_id", f"{self._unit} {first} has the same one. Give each its own."
            )
        # Check before creating anything, so that a bad line does not leave an empty account.
        _check(line, self._settings)
        account = self._accounts.get(line.account) or self._find(line) or self._create(line)
        self._accounts[line.account] = account
        if line.external_id in account.external_ids:
            return False
        if not self._dry_run:
            fields = {name: getattr(line, name) for name in NewEndpoint.__struct_fields__}
            self._pombo.create_endpoint(line.account, **fields)
        elif self._settings:
            _take_place(line, account, self._settings)
        return True

    def _find(self, line: EndpointLine) -> _Account | None:
        try:
            account = _Account(self._pombo.get_account(line.account).policy)
        except PomboError as error:
            if error.code == "not_found":
                return None
            raise
        for endpoint in self._pombo.list_endpoints(line.account):
            account.external_ids.add(endpoint.external_id)
            account.environments.append(endpoint.environment)
        return account

    def _create(self, line: EndpointLine) -> _Account:
        if not self._dry_run:
            self._pombo.put_account(
                line.account,
                name=line.account_name,
                policy=line.policy,
                envelope=line.envelope,
                metadata=line.account_metadata,
                rate_per_second=line.account_rate_per_second,
                svix_headers=line.svix_headers,
            )
        self.new_accounts.add(line.account)
        return _Account(line.policy)


def _check(line: EndpointLine, settings: Settings | None) -> None:
    if line.kind == "webhook":  # The other kinds' checks need libraries that only the server has.
        normalize_url(line.url, settings.network if settings else _ANY_NETWORK)
    check_headers(line.headers)
    check_metadata(line.metadata)
    check_metadata(line.account_metadata or {}, "account_metadata")
    if line.secret is not None:
        check_secret(line.secret)
    if settings:
        for field, name, names in (
            ("environment", line.environment, settings.environments),
            ("policy", line.policy, settings.all_policies),
            ("signature", line.signature and line.signature.scheme, settings.signatures),
        ):
            if name and name not in names:
                raise invalid(field, f"the configuration has no {name}.")


def _take_place(line: EndpointLine, account: _Account, settings: Settings) -> None:
    """Counts the endpoint towards its account's limit, as the server would have."""
    policy = settings.all_policies.get(account.policy or settings.default_policy)
    environment = line.environment or settings.environments[0]
    if policy and account.environments.count(environment) >= policy.max_endpoints:
        detail = f"The policy {policy.name} allows {policy.max_endpoints} in an environment."
        raise Refusal("endpoint_limit", detail)
    account.environments.append(environment)
