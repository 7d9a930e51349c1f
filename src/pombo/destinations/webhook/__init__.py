"""One attempt: build and sign the request, judge the address, send, and read the answer."""

from pombo.destinations.kinds import Kind
from pombo.destinations.webhook.attempt import Sender
from pombo.destinations.webhook.request import Request
from pombo.destinations.webhook.resolver import Resolver
from pombo.destinations.webhook.settings import check_blocks
from pombo.domain.urls import normalize_url

KIND = Kind(
    check_url=normalize_url,
    sender=lambda webhooks: webhooks,
    blocks=("oauth2", "tls"),
    check_blocks=check_blocks,
)

__all__ = ["KIND", "Request", "Resolver", "Sender"]
