"""For an application's own tests: a throwaway Pombo, a receiver, and the outbox's table."""

from pombo.testing.receiver import RecordingReceiver
from pombo.testing.service import Service, migrate

__all__ = ["RecordingReceiver", "Service", "migrate"]
