"""A typed client for Pombo's API, in a blocking and an asyncio form."""

from pombo.client.clients import AsyncPombo, Pombo
from pombo.client.errors import PomboError
from pombo.client.events import BatchItem

__all__ = ["AsyncPombo", "BatchItem", "Pombo", "PomboError"]
