"""The kinds of endpoint. Each is a module of this package, named for it, that has a `KIND`."""

from collections.abc import Awaitable, Callable
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, Protocol

from pombo.domain.addresses import Network
from pombo.domain.outcome import Outcome
from pombo.domain.records import Credentials
from pombo.models import EndpointKind

if TYPE_CHECKING:
    from pombo.destinations.webhook import Request, Sender

# The extra that installs the libraries of each kind that needs some.
_EXTRAS = {"sqs": "aws", "s3": "aws", "rabbitmq": "rabbitmq"}


class Sends(Protocol):
    def send(self, request: "Request") -> Awaitable[Outcome]:
        """Make one attempt, within the request's time. It raises nothing but cancellation."""

    async def close(self) -> None: ...


class Kind(NamedTuple):
    # Takes a URL as it was typed, and returns the form to save. Raises Refusal.
    check_url: Callable[[str, Network], str]
    # Makes the node's one sender for this kind. It is given the webhooks' sender, because every
    # connection must be opened through that one's address guard.
    sender: Callable[["Sender"], Sends]
    # The blocks of settings that an endpoint may have. One named after the kind is required.
    blocks: tuple[str, ...] = ()
    # Takes all the settings, when any of them is new, and returns those to save.
    # Raises Refusal.
    check_blocks: Callable[[Credentials, Network], Credentials] = lambda given, _: given
    # Whether a new endpoint at this URL is `ordered` without being asked.
    starts_ordered: Callable[[str], bool] = lambda _: False


class NotInstalled(Exception):
    """The message says how to install the kind's libraries."""


@cache
def load(name: EndpointKind) -> Kind:
    """A kind's libraries are imported on first use, so a node pays only for the kinds it serves."""
    try:
        kind: Kind = import_module(f"pombo.destinations.{name}").KIND
    except ModuleNotFoundError:
        how = f"pip install 'pombo[{_EXTRAS[name]}]'"
        raise NotInstalled(f"{name} is not installed on this server. Run: {how}") from None
    return kind
