"""What every way of reaching the server is given, and what it gives back."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol
from urllib.parse import urlsplit

import msgspec

from pombo.client.request import Request

if TYPE_CHECKING:
    import ssl

_UNDERSTOOD_OPTIONS = {"verify", "trust_env"}


class Answer(NamedTuple):
    status: int
    retry_after: str
    content: bytes


class Unanswered(Exception):
    """`maybe_sent` is false only if no byte of the request can have reached the server."""

    def __init__(self, cause: Exception, timed_out: bool, maybe_sent: bool) -> None:
        super().__init__(str(cause) or type(cause).__name__)
        self.timed_out, self.maybe_sent = timed_out, maybe_sent


class BlockingWire(Protocol):
    def send(self, request: Request[Any]) -> Answer: ...

    def close(self) -> None: ...


class AsyncWire(Protocol):
    async def send(self, request: Request[Any]) -> Answer: ...

    async def close(self) -> None: ...


@dataclass(frozen=True, repr=False)
class Access:
    """Where the server is, and how to talk to it. `options` are named as in httpx."""

    url: str
    api_key: str
    timeout_s: float
    options: dict[str, Any]

    @property
    def origin(self) -> str:
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"

    @property
    def needs_httpx(self) -> bool:
        parts = urlsplit(self.url)
        is_plain_url = self.url.isascii() and not (parts.username or parts.query)
        if not (is_plain_url and self.options.keys() <= _UNDERSTOOD_OPTIONS):
            return True
        if not self.options.get("trust_env", True):
            return False
        from urllib.request import getproxies

        return not getproxies().keys().isdisjoint([parts.scheme, "all"])

    def tls_context(self) -> "ssl.SSLContext":
        import ssl

        import httpx

        verify, trust_env = self.options.get("verify", True), self.options.get("trust_env", True)
        context = httpx.create_ssl_context(verify, trust_env=trust_env)
        if verify is True:
            # From Python 3.13 the default refuses an authority made by a plain `openssl req -x509`.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return context


def query_of(request: Request[Any]) -> dict[str, Any]:
    """The request's query as text, without the parameters that were not given."""
    given = {name: value for name, value in request.query.items() if value is not None}
    plain: dict[str, Any] = msgspec.to_builtins(given)
    return {name: str(v).lower() if isinstance(v, bool) else v for name, v in plain.items()}
