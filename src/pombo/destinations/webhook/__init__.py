"""One attempt: build and sign the request, judge the address, send, and read the answer."""

from pombo.destinations.webhook.attempt import Sender
from pombo.destinations.webhook.request import Request
from pombo.destinations.webhook.resolver import Resolver

__all__ = ["Request", "Resolver", "Sender"]
