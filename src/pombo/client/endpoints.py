"""Calls on endpoints."""

from datetime import datetime
from typing import TypedDict, Unpack

from pombo.client.encoding import encode
from pombo.client.methods import call, listing
from pombo.client.request import Pages, Request, delete, endpoint_route, json_of, route
from pombo.models import (
    AwsKey,
    CreatedEndpoint,
    DeliveryDetail,
    Endpoint,
    EndpointChange,
    EndpointKind,
    EndpointState,
    ExtraSignature,
    KeyType,
    Metadata,
    NewEndpoint,
    OAuth2,
    Page,
    RabbitMq,
    Reason,
    Recovered,
    Recovery,
    Rotation,
    Scalar,
    Secret,
    StateReason,
    Tls,
)


class _Fields(TypedDict, total=False):
    event_types: list[str] | None
    filter: dict[str, list[Scalar]] | None
    description: str
    headers: dict[str, str]
    challenge: bool
    ordered: bool
    signature: ExtraSignature | None
    external_id: str | None
    channels: list[str] | None
    metadata: Metadata
    rate_per_second: int | None
    sqs: AwsKey
    s3: AwsKey
    rabbitmq: RabbitMq
    oauth2: OAuth2 | None
    tls: Tls | None


class NewFields(_Fields, total=False):
    kind: EndpointKind
    environment: str | None
    secret: str | None
    verified: bool
    key_type: KeyType | None
    state: EndpointState | None


class ChangedFields(_Fields, total=False):
    url: str


class EndpointCalls:
    @call
    def create_endpoint(
        self, account: str, url: str = "", **fields: Unpack[NewFields]
    ) -> Request[CreatedEndpoint]:
        path = route("accounts", account, "endpoints")
        return Request("POST", path, json_of(CreatedEndpoint), encode(NewEndpoint(url, **fields)))

    @call
    def get_endpoint(self, account: str, endpoint_id: str) -> Request[Endpoint]:
        return Request("GET", endpoint_route(account, endpoint_id), json_of(Endpoint))

    @listing
    def list_endpoints(
        self, account: str, *, external_id: str | None = None, limit: int | None = None
    ) -> Pages[Endpoint]:
        path = route("accounts", account, "endpoints")
        return Pages(path, Page[Endpoint], limit, external_id=external_id)

    @listing
    def find_endpoints(
        self,
        *,
        state: EndpointState | None = None,
        state_reason: StateReason | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        external_id: str | None = None,
        limit: int | None = None,
    ) -> Pages[Endpoint]:
        """Endpoints of all accounts. `since` and `until` bound when each entered its state."""
        query = {"state": state, "state_reason": state_reason, "since": since, "until": until}
        return Pages(route("endpoints"), Page[Endpoint], limit, external_id=external_id, **query)

    @call
    def update_endpoint(
        self, account: str, endpoint_id: str, **fields: Unpack[ChangedFields]
    ) -> Request[Endpoint]:
        """Change the fields given, and keep the others."""
        body = encode(EndpointChange(**fields))
        return Request("PATCH", endpoint_route(account, endpoint_id), json_of(Endpoint), body)

    @call
    def delete_endpoint(self, account: str, endpoint_id: str) -> Request[None]:
        return delete(endpoint_route(account, endpoint_id))

    @call
    def test_endpoint(self, account: str, endpoint_id: str) -> Request[DeliveryDetail]:
        """Send a test and wait for it. It passed if its `state` is "delivered"."""
        path = endpoint_route(account, endpoint_id, "test")
        return Request("POST", path, json_of(DeliveryDetail))

    @call
    def activate_endpoint(self, account: str, endpoint_id: str) -> Request[Endpoint]:
        path = endpoint_route(account, endpoint_id, "activate")
        return Request("POST", path, json_of(Endpoint), idempotent=True)

    @call
    def pause_endpoint(self, account: str, endpoint_id: str) -> Request[Endpoint]:
        path = endpoint_route(account, endpoint_id, "pause")
        return Request("POST", path, json_of(Endpoint), idempotent=True)

    @call
    def get_secret(self, account: str, endpoint_id: str) -> Request[Secret]:
        return Request("GET", endpoint_route(account, endpoint_id, "secret"), json_of(Secret))

    @call
    def rotate_secret(
        self,
        account: str,
        endpoint_id: str,
        *,
        secret: str | None = None,
        grace: str = "24h",
        key_type: KeyType | None = None,
    ) -> Request[Secret]:
        """Start signing with a new secret. The earlier ones also sign until `grace` ends."""
        path = endpoint_route(account, endpoint_id, "secret", "rotate")
        return Request("POST", path, json_of(Secret), encode(Rotation(secret, grace, key_type)))

    @call
    def recover(
        self,
        account: str,
        endpoint_id: str,
        *,
        since: datetime,
        until: datetime | None = None,
        reasons: list[Reason] | None = None,
        include_changed: bool = False,
        dry_run: bool = False,
    ) -> Request[Recovered]:
        """Resend the events of a time range that the endpoint missed."""
        body = encode(Recovery(since, until, reasons, include_changed, dry_run))
        path = endpoint_route(account, endpoint_id, "recover")
        return Request("POST", path, json_of(Recovered), body)
