"""What the kinds that write to a queue, a bucket or a broker have in common."""

import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from msgspec.structs import replace

from pombo.destinations.webhook import Request, Sender
from pombo.destinations.webhook.client import Client
from pombo.destinations.webhook.failure import Progress
from pombo.destinations.webhook.request import signatures_of
from pombo.domain.addresses import Network
from pombo.domain.outcome import Outcome
from pombo.domain.refusal import Refusal
from pombo.domain.targets import HTTP, Target, parse_target
from pombo.domain.urls import normalize_url

# Sends one event and reads the service's answer. It may raise whatever `Client.request` raises.
Deliver = Callable[[Client, Target, Request, Progress], Awaitable[Outcome]]


class ServiceSender:
    """Makes attempts through the webhooks' client, so with its guard, its proxy and its pool."""

    def __init__(self, deliver: Deliver, webhooks: Sender, schemes: tuple[str, ...] = HTTP) -> None:
        self._deliver = deliver
        self._webhooks = webhooks
        self._schemes = schemes

    async def send(self, request: Request) -> Outcome:
        started, progress = time.monotonic(), Progress(request)
        try:
            async with progress.deadline():
                target = self._webhooks.judge_url(request.url, schemes=self._schemes)
                outcome = await self._deliver(self._webhooks.client, target, request, progress)
        except Exception as raised:
            error, cause = progress.explain(raised)
            outcome = Outcome(error=error, cause=cause)
        duration_us = int((time.monotonic() - started) * 1e6)
        return replace(outcome, duration_us=duration_us, sent=progress.sent)

    async def close(self) -> None:
        """The connections belong to the webhooks' client."""


def attributes(request: Request) -> dict[str, str]:
    """What travels beside the body. A consumer verifies them as it would a webhook's headers."""
    return {
        "webhook-id": request.event_id,
        "webhook-timestamp": str(request.timestamp_s),
        "webhook-signature": signatures_of(request),
        "pombo-event-type": request.event_type,
        **request.headers,
    }


class UrlForm(NamedTuple):
    """How the URLs of one service are written. None has a login or a query."""

    example: str
    case: str  # Names the portal's words for a URL that is refused.
    schemes: tuple[str, ...] = HTTP

    def judge(self, text: str, network: Network) -> Target:
        # People often paste another name for the same thing, such as an ARN or s3://bucket.
        if text.strip().lower().partition("://")[0] not in self.schemes:
            raise self.refusal("give the whole URL")
        try:
            target = parse_target(normalize_url(text, network, self.schemes), self.schemes)
        except Refusal as refusal:
            if refusal.code != "unsafe_address":
                refusal.case = self.case
            raise
        if target.credentials or "?" in target.path:
            raise self.refusal("leave out the login and the query")
        return target

    def refusal(self, fix: str) -> Refusal:
        return Refusal("invalid_url", f"`url`: {fix}, as in {self.example}", case=self.case)
