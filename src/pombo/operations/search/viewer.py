"""Whom a search is for, which decides how much it shows."""

from msgspec import Struct

from pombo import models
from pombo.domain.records import Account, Endpoint, Event
from pombo.domain.urls import mask_url
from pombo.operations import views
from pombo.store import Transaction, endpoints


class Viewer(Struct, frozen=True):
    environment: str | None = None  # The only one that they may see.
    whole_url: bool = True  # False shows only the origins of endpoints.
    is_customer: bool = False  # Idempotency keys are the platform's, and hidden from customers.

    def sees(self, environment: str) -> bool:
        return self.environment in (None, environment)

    def event(self, record: Event) -> models.Event:
        shown = views.event(record)
        if self.is_customer:
            shown.idempotency_key = None
        return shown

    async def url(
        self, tx: Transaction, account: Account, live: dict[str, Endpoint], endpoint_id: str
    ) -> str:
        """Of a removed endpoint only the origin is kept, and after a time not even that."""
        if endpoint := live.get(endpoint_id):
            return mask_url(endpoint.credentials.url) if self.whole_url else endpoint.origin
        removed = await endpoints.environment_and_origin(tx, account.key, endpoint_id)
        return removed[1] if removed else ""


PLATFORM = Viewer()
