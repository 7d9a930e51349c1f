"""The attempts that this process has in flight."""

import asyncio
import resource
from collections.abc import Callable

from pombo.config import Settings
from pombo.destinations.kinds import Sends
from pombo.destinations.webhook import Request
from pombo.domain.records import Delivery
from pombo.domain.times import SECOND
from pombo.engine.turn.inbox import Finished, Inbox
from pombo.rules.capacity import SendCapacity
from pombo.rules.dispatch import LEASE_MARGIN, Start
from pombo.rules.publishing import TEST_TYPE

_MAX_ATTEMPTS = 8192  # About 270 MiB of TLS connections.
_MAX_BYTES = 128 * 1024 * 1024
_OWN_FILES = 64
# An attempt gives up this long before its lease ends, to leave time for recording it.
_RECORDING = SECOND


def attempts_that_fit() -> int:
    """A third of the open-file limit. Idle connections get as much, and the API's the rest."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY:
        return _MAX_ATTEMPTS
    return max(1, min(_MAX_ATTEMPTS, (limit - _OWN_FILES) // 3))


class AttemptsInFlight:
    """A turn reserves the attempts that it chooses, and then either launches or cancels each."""

    def __init__(self, settings: Settings, sender: Sends, inbox: Inbox) -> None:
        self.max_attempts = 0 if settings.role == "api" else attempts_that_fit()
        self.attempts = self.bytes = 0  # Reserved, whether or not they are launched yet.
        self.tasks: set[asyncio.Task[None]] = set()
        # Set if receivers are to be told the trace context.
        self.add_context: Callable[[dict[str, str], Delivery], dict[str, str]] | None = None
        self._schemes = settings.signatures
        self._sender = sender
        self._inbox = inbox

    def capacity(self, ration: int = _MAX_ATTEMPTS) -> SendCapacity:
        """Reserve what is chosen from this before any `await`, or another turn may take it too."""
        return SendCapacity(self.max_attempts, _MAX_BYTES, self.attempts, self.bytes, ration)

    def reserve(self, start: Start) -> None:
        self.attempts += 1
        self.bytes += start.delivery.size

    def cancel(self, start: Start) -> None:
        self._release(start.delivery)

    def _release(self, delivery: Delivery) -> None:
        self.attempts -= 1
        self.bytes -= delivery.size

    def launch(self, start: Start, body: bytes, monotonic_s: float) -> None:
        """Send a committed attempt. `monotonic_s` is when its turn read the database's clock."""
        locked, endpoint, delivery = start.locked, start.endpoint, start.delivery
        policy, credentials, test = locked.policy, endpoint.credentials, delivery.trigger == "test"
        extra = credentials.signature
        challenge = test and delivery.event_type == TEST_TYPE and policy.challenge
        headers = credentials.headers | {"pombo-test": "true"} if test else credentials.headers
        request = Request(
            url=credentials.url,
            headers=self.add_context(headers, delivery) if self.add_context else headers,
            secrets=credentials.live_secrets(locked.now),
            event_id=delivery.event_id,
            body=body,
            timestamp_s=locked.now // SECOND,
            timeout_s=policy.timeout / SECOND,
            lease_ends=monotonic_s + (policy.timeout + LEASE_MARGIN - _RECORDING) / SECOND,
            max_response_bytes=policy.max_response_bytes,
            oversized_fails=policy.oversized_response == "retry",
            challenge=challenge and endpoint.challenge,
            extra_signature=(self._schemes[extra.scheme], extra.key) if extra else None,
            svix_headers=locked.account.svix_headers,
            kind=credentials.kind,
            blocks=credentials,
            endpoint_id=endpoint.id,
            event_type=delivery.event_type,
            ordinal=delivery.ordinal,
        )
        task = asyncio.create_task(self._send(locked.account.id, delivery, request))
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)

    async def _send(self, account_id: str, delivery: Delivery, request: Request) -> None:
        try:
            self._inbox.finish(Finished(account_id, delivery, await self._sender.send(request)))
        finally:
            self._release(delivery)
