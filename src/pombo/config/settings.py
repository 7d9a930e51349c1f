"""The settings of one node. Building them checks them; a ValueError names the bad key."""

from functools import cached_property
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from pombo.domain.addresses import Network
from pombo.domain.policy import Policy, positive_duration, resolve_policies
from pombo.domain.signatures import SignatureScheme
from pombo.domain.targets import parse_target
from pombo.domain.times import SECOND, parse_duration
from pombo.models import EndpointKind, Label

MIN_KEY_CHARS = 32
_SHUTDOWN_DELAY_S = 5
_MAX_SHUTDOWN_DELAY_S = 600
_POSTGRESQL = ("postgresql://", "postgres://")

KeyText = Annotated[str, Meta(min_length=MIN_KEY_CHARS)]
# It goes into a Content-Security-Policy header, where these characters would start another rule.
FrameAncestor = Annotated[str, Meta(pattern=r"^[^\s;,]+\Z")]


class ConfigError(Exception):
    """Stops the start. The message names the file, variable or flag, and the key."""


class Table(Struct, forbid_unknown_fields=True, dict=True):
    pass


class Retention(Table):
    bodies: str = "7d"
    history: str = "30d"
    audit: str = "365d"

    def __post_init__(self) -> None:
        self._length("audit")
        if self.history_us < self.bodies_us:
            raise ValueError("history: it cannot be shorter than `bodies`")

    @cached_property
    def bodies_us(self) -> int:
        return self._length("bodies")

    @cached_property
    def history_us(self) -> int:
        return self._length("history")

    def bodies_since(self, now: int) -> int:
        """The earliest publish time at which an event's body is still kept."""
        return now - self.bodies_us + 1

    def history_since(self, now: int) -> int:
        return now - self.history_us + 1

    def audit_since(self, now: int) -> int:
        return now - self._length("audit") + 1

    def _length(self, key: str) -> int:
        try:
            return positive_duration(getattr(self, key))
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None


class Portal(Table):
    name: Label = "Pombo"
    logo: str | None = None
    accent: Annotated[str, Meta(pattern=r"^#[0-9A-Fa-f]{6}\Z")] = "#4f46e5"
    frame_ancestors: tuple[FrameAncestor, ...] = ()
    kinds: Annotated[tuple[EndpointKind, ...], Meta(min_length=1)] = ("webhook",)


class Settings(Table):
    host: Label = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8040
    data_dir: Annotated[str, Meta(min_length=1)] = "./pombo-data"
    database: str | None = None
    dev: bool = False
    hold: bool = False
    role: Literal["all", "api", "worker"] = "all"
    workers: Annotated[int, Meta(ge=1, le=256)] = 1
    api_key: KeyText | None = None
    secret_key: KeyText | None = None
    old_secret_key: KeyText | None = None
    shutdown_delay: str | None = None
    default_policy: str = "standard"
    environments: Annotated[tuple[Label, ...], Meta(min_length=1)] = ("production", "sandbox")
    public_url: str | None = None
    send_traceparent: bool = False
    network: Network = field(default_factory=Network)
    retention: Retention = field(default_factory=Retention)
    portal: Portal = field(default_factory=Portal)
    policies: dict[str, dict[str, Any]] = {}
    signatures: dict[str, SignatureScheme] = {}

    def __post_init__(self) -> None:
        if self.default_policy not in self.all_policies:
            names = ", ".join(self.all_policies)
            raise ValueError(f"default_policy: {self.default_policy!a} is not one of {names}")
        if self.database is not None and not self.database.startswith(_POSTGRESQL):
            raise ValueError("database: give a postgresql:// URL, or leave it out to use SQLite")
        if self.old_secret_key is not None and self.secret_key in (None, self.old_secret_key):
            raise ValueError("old_secret_key: set secret_key too, to the key that replaces it")
        if self.shutdown_delay_s > _MAX_SHUTDOWN_DELAY_S:
            raise ValueError("shutdown_delay: it can be 10m at most")
        if self.public_url is not None:
            self.public_url = _base_url(self.public_url)

    @property
    def shutdown_delay_s(self) -> float:
        """By default, only a node that may be one of several behind a load balancer waits."""
        if self.shutdown_delay is None:
            balanced = self.database and self.role != "worker" and not self.dev
            return _SHUTDOWN_DELAY_S if balanced else 0
        try:
            return parse_duration(self.shutdown_delay) / SECOND
        except ValueError as error:
            raise ValueError(f"shutdown_delay: {error}") from None

    @cached_property
    def all_policies(self) -> dict[str, Policy]:
        return resolve_policies(self.policies)


def _base_url(url: str) -> str:
    """The URL with no final slash, so that a path can be appended."""
    try:
        target = parse_target(url.strip())
    except ValueError as error:
        raise ValueError(f"public_url: {error}") from None
    if target.credentials or "?" in target.path:
        raise ValueError("public_url: leave out the credentials and the query")
    return target.origin + target.path.rstrip("/")
