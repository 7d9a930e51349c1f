"""The settings of one node. Building them checks them; a ValueError names the bad key."""

from functools import cached_property
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from pombo.models import Label
from pombo.rules.addresses import Network
from pombo.rules.policy import Policy, positive_duration, resolve_policies
from pombo.rules.signatures import SignatureScheme

KeyText = Annotated[str, Meta(min_length=32)]


class Table(Struct, forbid_unknown_fields=True, dict=True):
    pass


class Retention(Table):
    bodies: str = "7d"
    history: str = "30d"

    def __post_init__(self) -> None:
        if self.history_us < self.bodies_us:
            raise ValueError("history: it cannot be shorter than `bodies`")

    @cached_property
    def bodies_us(self) -> int:
        return self._length("bodies")

    @cached_property
    def history_us(self) -> int:
        return self._length("history")

    def _length(self, key: str) -> int:
        try:
            return positive_duration(getattr(self, key))
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None


class Portal(Table):
    name: Label = "Pombo"
    logo: str | None = None
    accent: Annotated[str, Meta(pattern=r"^#[0-9A-Fa-f]{6}\Z")] = "#4f46e5"
    frame_ancestors: tuple[str, ...] = ()


class Settings(Table):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8040
    data_dir: str = "./pombo-data"
    database: str | None = None
    dev: bool = False
    role: Literal["all", "api", "worker"] = "all"
    workers: Annotated[int, Meta(ge=1)] = 1
    api_key: KeyText | None = None
    secret_key: KeyText | None = None
    default_policy: str = "strict"
    environments: Annotated[tuple[Label, ...], Meta(min_length=1)] = ("production", "sandbox")
    public_url: str | None = None
    network: Network = field(default_factory=Network)
    retention: Retention = field(default_factory=Retention)
    portal: Portal = field(default_factory=Portal)
    policies: dict[str, dict[str, Any]] = {}
    signatures: dict[str, SignatureScheme] = {}

    def __post_init__(self) -> None:
        if self.default_policy not in self.all_policies:
            raise ValueError(f"default_policy: name one of {', '.join(self.all_policies)}")

    @cached_property
    def all_policies(self) -> dict[str, Policy]:
        return resolve_policies(self.policies)
