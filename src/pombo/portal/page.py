"""How a page is declared. The gate's checks follow from it."""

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
        """A page is closed to read-only sessions unless it says otherwise."""

        def declare(handler: Handler) -> Handler:
            self.append(Page(methods.split(), path, handler, needs))
            return handler

        return declare
