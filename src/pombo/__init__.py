"""Pombo, a self-hosted webhook delivery service."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["AsyncPombo", "Pombo", "PomboError"]

if TYPE_CHECKING:
    from pombo.client import AsyncPombo, Pombo, PomboError
else:

    def __getattr__(name):
        # On demand, so that the server and `pombo --help` do not pay for the client.
        if name in __all__:
            return getattr(import_module("pombo.client"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
