"""What `pombo import svix` has read from Svix, and what became of it.

The values are checked one item at a time, so that one which Pombo cannot take fails alone.
"""

from typing import Literal

from msgspec import Raw, Struct

from pombo.models.common import AccountId, Input, Label, Metadata

ImportOutcome = Literal["created", "updated", "unchanged", "removed", "deleted_here", "failed"]


class SvixEndpoint(Input):
    id: Label
    url: str
    secret: str
    uid: str | None = None
    description: str = ""
    disabled: bool = False
    event_types: list[str] | None = None
    channels: list[str] | None = None
    channels_query: str | None = None
    rate_per_second: int | None = None
    metadata: Metadata = {}
    headers: dict[str, str] = {}
    withheld_headers: list[str] = []
    transformed: bool = False


class SvixApplication(Input):
    id: AccountId
    name: str
    uid: str | None = None
    rate_per_second: int | None = None
    metadata: Metadata = {}
    endpoints: list[SvixEndpoint] = []


class SvixEventType(Input):
    name: str
    description: str = ""
    archived: bool = False
    deprecated: bool = False
    group_name: str | None = None
    feature_flags: list[str] | None = None
    feature_flags_query: str | None = None
    schemas: dict[str, Raw] | None = None


class SvixImport(Input):
    application: SvixApplication | None = None
    event_type: SvixEventType | None = None
    restore: bool = False
    dry_run: bool = False


class Imported(Struct):
    kind: Literal["application", "endpoint", "event type"]
    id: str
    outcome: ImportOutcome
    kept: list[str] = []
    lacking: list[str] = []
    detail: str | None = None


class ImportResults(Struct):
    results: list[Imported]
