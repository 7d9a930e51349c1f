"""Calls on the audit log and on holds."""

from datetime import datetime

from pombo.client.encoding import encode
from pombo.client.methods import call, listing
from pombo.client.request import Pages, Request, delete, json_of, route
from pombo.models import AuditAction, AuditEntry, Hold, NewHold, Page, Via


class OversightCalls:
    @listing
    def list_audit(
        self,
        *,
        account: str | None = None,
        action: AuditAction | None = None,
        via: Via | None = None,
        key: str | None = None,
        actor: str | None = None,
        environment: str | None = None,
        target: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> Pages[AuditEntry]:
        """The audit log, newest first. `key` is the name of an API key."""
        who = {"via": via, "key": key, "actor": actor}
        what = {"account": account, "action": action, "environment": environment, "target": target}
        when = {"since": since, "until": until}
        return Pages(route("audit"), Page[AuditEntry], limit, **who, **what, **when)

    @call
    def place_hold(self, *, reason: str | None = None) -> Request[Hold]:
        """Stop all sending, on every node. Publishing goes on."""
        return Request("PUT", route("hold"), json_of(Hold), encode(NewHold(reason)))

    @call
    def get_hold(self) -> Request[Hold]:
        return Request("GET", route("hold"), json_of(Hold))

    @call
    def lift_hold(self) -> Request[None]:
        return delete(route("hold"))

    @call
    def place_account_hold(self, account: str, *, reason: str | None = None) -> Request[Hold]:
        path = route("accounts", account, "hold")
        return Request("PUT", path, json_of(Hold), encode(NewHold(reason)))

    @call
    def get_account_hold(self, account: str) -> Request[Hold]:
        return Request("GET", route("accounts", account, "hold"), json_of(Hold))

    @call
    def lift_account_hold(self, account: str) -> Request[None]:
        return delete(route("accounts", account, "hold"))

    @listing
    def list_account_holds(self, *, limit: int | None = None) -> Pages[Hold]:
        """The holds of the accounts that have one of their own."""
        return Pages(route("hold", "accounts"), Page[Hold], limit)
