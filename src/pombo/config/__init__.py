"""What an operator can set, and how it is read."""

from pombo.config.settings import Settings

__all__ = ["Settings"]
