"""Svix's API, at /api/v1, so that its SDKs and the programs that use them work with Pombo."""

from pombo.api.svix.router import SvixRouter

__all__ = ["SvixRouter"]
