"""Calls that find events, tell their stories, export them, and say who is losing them."""

from datetime import datetime

from pombo.client.methods import call, listing, streaming
from pombo.client.request import Pages, Request, json_of, route
from pombo.models import (
    Event,
    EventStory,
    ExportFormat,
    FoundEvent,
    Page,
    Period,
    RankedBy,
    Reason,
    Trouble,
)


class SearchCalls:
    @listing
    def list_events(
        self,
        account: str,
        *,
        q: str | None = None,
        tag: str | None = None,
        type: str | None = None,
        environment: str | None = None,
        idempotency_key: str | None = None,
        contains: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> Pages[Event]:
        """An account's events, newest first. `q` is an id, a tag, an idempotency key or text."""
        path = route("accounts", account, "events")
        known = {"q": q, "tag": tag, "idempotency_key": idempotency_key, "contains": contains}
        bounds = {"type": type, "environment": environment, "since": since, "until": until}
        return Pages(path, Page[Event], limit, **known, **bounds)

    @listing
    def find_events(self, q: str, *, limit: int | None = None) -> Pages[FoundEvent]:
        """Look for an event id, a delivery id or a tag in all accounts."""
        return Pages(route("events"), Page[FoundEvent], limit, q=q)

    @call
    def get_event_story(self, account: str, event_id: str) -> Request[EventStory]:
        """What became of an event at each endpoint, or why an endpoint did not get it."""
        path = route("accounts", account, "events", event_id, "story")
        return Request("GET", path, json_of(EventStory))

    @streaming
    def export_events(
        self,
        account: str,
        *,
        format: ExportFormat = "jsonl",
        bodies: bool = False,
        tag: str | None = None,
        type: str | None = None,
        environment: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> Request[bytes]:
        """The file, in pieces as it arrives. If it breaks off, the iterator raises an error."""
        filters = {"tag": tag, "type": type, "environment": environment}
        query = {"format": format, "bodies": bodies, "since": since, "until": until} | filters
        return Request("GET", route("accounts", account, "export"), bytes, query=query)

    @listing
    def list_trouble(
        self,
        *,
        period: Period = "hour",
        by: RankedBy = "endpoint",
        account: str | None = None,
        reason: Reason | None = None,
        limit: int | None = None,
    ) -> Pages[Trouble]:
        """Endpoints or accounts by their lost and stuck deliveries, the worst first."""
        query = {"period": period, "by": by, "account": account, "reason": reason}
        return Pages(route("trouble"), Page[Trouble], limit, **query)
