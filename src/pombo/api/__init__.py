"""The REST API."""

from pombo.api.app import create_app

__all__ = ["create_app"]
