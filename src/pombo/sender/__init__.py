"""One attempt: build and sign the request, judge the address, send, and read the answer."""

from pombo.sender.attempt import Sender
from pombo.sender.request import Request
from pombo.sender.resolver import Resolver

__all__ = ["Request", "Resolver", "Sender"]
