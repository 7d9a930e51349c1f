"""Declaring a page: its methods, its path, and the access that `gate` requires for it."""

from collections.abc import Awaitable, Callable
from typing import Literal

from msgspec import Struct
from starlette.responses import Response

from pombo.portal.visit import Visit

PORTAL = "/portal/{place}"
ENDPOINT = PORTAL + "/endpoints/{endpoint}"
DELIVERY = PORTAL + "/deliveries/{delivery}"

Handler = Callable[[Visit], Awaitable[Response]]
Needs = Literal["nothing", "session", "write"]


class Page(Struct):
    methods: list[str]
    path: str
    handler: Handler
    needs: Needs


class Pages(list[Page]):
    def add(self, methods: str, path: str, needs: Needs = "write") -> Callable[[Handler], Handler]:
        """Declare a page. By default it needs a session that may make changes."""

        def declare(handler: Handler) -> Handler:
            self.append(Page(methods.split(), path, handler, needs))
            return handler

        return declare
