"""Every check of the settings that a new endpoint or an edit asks for.

What passes is handed to `rules/editing.py`, which decides what it does to the deliveries, and
refuses only what depends on the account's other endpoints.
"""

from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from pombo.config import Settings
from pombo.destinations import kinds
from pombo.domain.headers import check_headers
from pombo.domain.metadata import check_metadata
from pombo.domain.records import Credentials, Endpoint
from pombo.domain.refusal import invalid
from pombo.domain.urls import mask_url
from pombo.models import MASK, Block, EndpointChange, EndpointKind, NewEndpoint
from pombo.rules import editing


def check_new(settings: Settings, new: NewEndpoint) -> NewEndpoint:
    """The endpoint's settings in the form to save."""
    kind = _load(new.kind)
    if not new.url and new.kind != "pull":
        raise invalid("url", "it is required.", "no_url")
    _check_given(settings, new.kind, new)
    url = new.url and kind.check_url(new.url, settings.network)
    checked = _check_blocks(settings, editing.credentials_of(replace(new, url=url), secret=""))
    # Only a webhook's receiver can answer a challenge.
    challenge = new.challenge and new.kind == "webhook"
    ordered = new.ordered or kind.starts_ordered(url)
    if ordered and new.ordered is False:
        fix = "a FIFO queue's endpoint starts ordered. Leave this out, and turn it off by an edit."
        raise invalid("ordered", fix)
    return replace(new, url=url, challenge=challenge, ordered=ordered, **checked.blocks())


def check_change(
    settings: Settings, before: Endpoint, change: EndpointChange, by_customer: bool = False
) -> Endpoint:
    """The endpoint as the change would leave its settings."""
    stored = before.credentials
    real = _unmasked(change, stored)
    _check_given(settings, stored.kind, real)
    if real.url is not UNSET and real.url != stored.url:
        kind = _load(stored.kind)
        real.url = kind.check_url(real.url, settings.network)
        if real.ordered is UNSET and kind.starts_ordered(real.url):
            real.ordered = True
    if stored.kind != "webhook":
        real.challenge = UNSET
    after = editing.edited(before, real)
    if after.credentials != stored:
        after = replace(after, credentials=_check_blocks(settings, after.credentials))
    if by_customer:
        _require_secrets_again(before, after, change)
    return after


def _load(name: EndpointKind) -> kinds.Kind:
    try:
        return kinds.load(name)
    except kinds.NotInstalled as error:
        raise invalid("kind", str(error)) from None


def _check_given(
    settings: Settings, kind: EndpointKind, given: NewEndpoint | EndpointChange
) -> None:
    """The checks that look at one field at a time."""
    if given.url and f"//{MASK}@" in given.url:
        raise invalid("url", "its credentials are masked. Give them again with the new URL.")
    for field in ("headers", "signature"):
        if kind != "webhook" and getattr(given, field):
            raise invalid(field, "only a webhook has this setting. Leave it out.")
    if given.headers:
        if MASK in given.headers.values():
            raise invalid("headers", "a new header's value is masked. Give the real value.")
        check_headers(given.headers)
    check_metadata(given.metadata or {})
    if given.signature and given.signature.scheme not in settings.signatures:
        raise invalid("signature.scheme", "declare it under [signatures] in the configuration.")
    if not all(all(path.split(".")) for path in given.filter or ()):
        raise invalid("filter", 'a path is keys joined by single dots, such as "order.status".')
    for name, block in given.blocks().items():
        for field in _masked_fields(block):
            raise invalid(f"{name}.{field}", "it is masked. Give the real value.")


def _check_blocks(settings: Settings, credentials: Credentials) -> Credentials:
    name, blocks = credentials.kind, credentials.blocks()
    kind = _load(name)
    for other in sorted(blocks.keys() - kind.blocks):
        raise invalid(other, f"an endpoint whose `kind` is {name} has no such settings.")
    if name in kind.blocks and name not in blocks:
        raise invalid(name, f"an endpoint whose `kind` is {name} needs these settings.")
    return kind.check_blocks(credentials, settings.network)


def _masked_fields(block: Block) -> list[str]:
    return [field for field, value in block.secrets().items() if value == MASK]


def _unmasked(change: EndpointChange, stored: Credentials) -> EndpointChange:
    """A form, or a script, that sends back what it was shown must not overwrite it with masks."""
    real: dict[str, Any] = {}
    if change.url and change.url.strip() == mask_url(stored.url):
        real["url"] = stored.url
    if change.headers:
        known = {name.lower(): value for name, value in stored.headers.items()}
        real["headers"] = {
            name: known.get(name.lower(), value) if value == MASK else value
            for name, value in change.headers.items()
        }
    for name, block in change.blocks().items():
        known = saved.secrets() if (saved := stored.blocks().get(name)) else {}
        kept = {field: known.get(field, MASK) for field in _masked_fields(block)}
        real[name] = replace(block, **kept)
    return replace(change, **real)


def _require_secrets_again(before: Endpoint, after: Endpoint, change: EndpointChange) -> None:
    """A customer may not read stored secrets, so may not have them used somewhere else either."""
    old, new = before.credentials, after.credentials
    moved = after.origin != before.origin
    if moved and new.headers and (change.headers is UNSET or MASK in change.headers.values()):
        detail = "give their values again for the new host."
        raise invalid("headers", detail, "headers_for_new_host")
    # One host serves many queues or buckets, and the same key may be able to write to several.
    moved |= new.kind != "webhook" and new.destination != old.destination
    # One block can redirect another's secret: a client certificate is shown to the token URL too.
    if moved or not _recipients(new) <= _recipients(old):
        for name, block in new.blocks().items():
            typed = change.blocks().get(name)
            for field in _masked_fields(typed) if typed else block.secrets():
                detail = "give it again for the new destination."
                raise invalid(f"{name}.{field}", detail, "secret_for_new_destination")


def _recipients(credentials: Credentials) -> set[object]:
    blocks = credentials.blocks().values()
    return {value for block in blocks for value in block.values(block.RECIPIENT) if value}
