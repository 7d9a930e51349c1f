"""Calls on accounts and their portals."""

from msgspec import UNSET, UnsetType

from pombo.client.encoding import encode
from pombo.client.methods import call, listing
from pombo.client.request import Pages, Request, delete, json_of, route
from pombo.models import (
    Account,
    AccountChange,
    Envelope,
    Locale,
    Metadata,
    NewPortalLink,
    Page,
    PortalLink,
)


class AccountCalls:
    @call
    def put_account(
        self,
        account: str,
        *,
        name: str | UnsetType | None = UNSET,
        policy: str | UnsetType = UNSET,
        envelope: Envelope | UnsetType = UNSET,
        metadata: Metadata | UnsetType = UNSET,
        rate_per_second: int | UnsetType | None = UNSET,
        svix_headers: bool | UnsetType = UNSET,
    ) -> Request[Account]:
        """Create the account, or change the fields given."""
        body = encode(
            AccountChange(name, policy, envelope, metadata, rate_per_second, svix_headers)
        )
        return Request("PUT", route("accounts", account), json_of(Account), body)

    @call
    def get_account(self, account: str) -> Request[Account]:
        return Request("GET", route("accounts", account), json_of(Account))

    @listing
    def list_accounts(self, *, limit: int | None = None) -> Pages[Account]:
        return Pages(route("accounts"), Page[Account], limit)

    @call
    def delete_account(self, account: str) -> Request[None]:
        return delete(route("accounts", account))

    @call
    def create_portal_link(
        self,
        account: str,
        *,
        locale: Locale | None = None,
        environment: str | None = None,
        read_only: bool = False,
        actor: str | None = None,
        expires_in: str = "15m",
    ) -> Request[PortalLink]:
        body = encode(NewPortalLink(locale, environment, read_only, expires_in, actor))
        path = route("accounts", account, "portal-links")
        return Request("POST", path, json_of(PortalLink), body)

    @call
    def revoke_portal_sessions(self, account: str) -> Request[None]:
        """End all of the account's portal links and sessions."""
        return delete(route("accounts", account, "portal-sessions"))
