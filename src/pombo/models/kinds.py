"""The kinds of endpoint, and the blocks of settings that only some endpoints have."""

from typing import Annotated, ClassVar, Literal, Self

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from pombo.models.common import MASK, Label

EndpointKind = Literal["webhook", "pull", "sqs", "s3", "rabbitmq"]

_Parameter = Annotated[str, Meta(min_length=1, max_length=2000)]
_Pem = Annotated[str, Meta(min_length=1, max_length=32_000)]


class Block(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A group of an endpoint's settings. It is stored encrypted, and replaced as a whole."""

    # The fields that are read back as `***` and hidden in excerpts.
    SECRETS: ClassVar[tuple[str, ...]] = ()
    # The fields that say where secrets go. A customer who changes one must retype all of them.
    RECIPIENT: ClassVar[tuple[str, ...]] = ()
    # The fields that say, with the URL, where events go. To change one is like a new URL.
    DESTINATION: ClassVar[tuple[str, ...]] = ()

    def values(self, names: tuple[str, ...]) -> list[object]:
        return [getattr(self, name) for name in names]

    def secrets(self) -> dict[str, str]:
        """Those that are set, by field."""
        return {name: value for name in self.SECRETS if (value := getattr(self, name))}

    def masked(self) -> Self:
        return replace(self, **dict.fromkeys(self.secrets(), MASK))


class AwsKey(Block, frozen=True):
    """The access key that signs requests to a queue or a bucket."""

    access_key_id: Label
    secret_access_key: Label
    region: Label | None = None

    SECRETS = ("secret_access_key",)


class RabbitMq(Block, frozen=True):
    """The login to a broker, and where on it to publish."""

    username: Label
    password: Label
    exchange: Annotated[str, Meta(max_length=255)] = ""
    routing_key: Label | None = None

    SECRETS = ("password",)
    DESTINATION = ("exchange", "routing_key")


class OAuth2(Block, frozen=True):
    """Gets a bearer token for a webhook, by the client-credentials grant."""

    token_url: str
    client_id: _Parameter
    client_secret: _Parameter
    scope: _Parameter | None = None
    audience: _Parameter | None = None
    resource: _Parameter | None = None
    auth_method: Literal["client_secret_basic", "client_secret_post"] = "client_secret_basic"

    SECRETS = ("client_secret",)
    RECIPIENT = ("token_url",)


class Tls(Block, frozen=True):
    """A webhook's client certificate with its key, and the only authorities to trust, in PEM."""

    certificate: _Pem | None = None
    key: _Pem | None = None
    ca: _Pem | None = None

    SECRETS = ("key",)
    RECIPIENT = ("ca",)


class Blocks(Struct, kw_only=True):
    """Every shape of an endpoint has these fields. In an edit, null removes a block."""

    sqs: AwsKey | UnsetType | None = UNSET
    s3: AwsKey | UnsetType | None = UNSET
    rabbitmq: RabbitMq | UnsetType | None = UNSET
    oauth2: OAuth2 | UnsetType | None = UNSET
    tls: Tls | UnsetType | None = UNSET

    def blocks(self) -> dict[str, Block]:
        """Those that are set, by name."""
        return {name: block for name in BLOCK_NAMES if (block := getattr(self, name))}


BLOCK_NAMES = Blocks.__struct_fields__
