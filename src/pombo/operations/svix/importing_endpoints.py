"""Bringing in one application's endpoints from Svix.

Some things cannot be brought over: the values of some headers and a private signing key, which Svix
does not give, and a transformation or a query over channels, which Pombo does not have. An endpoint
that lacks any of these is paused, since its receiver would refuse or misread what it got.
"""

from pombo import models
from pombo.domain import ed25519
from pombo.domain.records import Account, Endpoint
from pombo.domain.refusal import Refusal
from pombo.domain.signatures import check_secret, for_receiver, with_prefix
from pombo.engine import Engine
from pombo.operations import endpoints
from pombo.operations.endpoint_checks import check_new
from pombo.operations.svix import endpoints as svix_endpoints
from pombo.operations.svix.merging import Fields, checked, digest, digests, failure, merge
from pombo.store.svix.imports import LastRead

_PLAIN_FIELDS = ("description", "event_types", "channels", "rate_per_second", "metadata")
_HEADER = "header "  # Each header is merged by itself, as a field with this before its name.


def _fields(
    source: models.NewEndpoint | Endpoint, url: str, headers: dict[str, str], disabled: bool
) -> Fields:
    fields = {name: getattr(source, name) for name in (*_PLAIN_FIELDS, "external_id")}
    fields |= {_HEADER + name.lower(): value for name, value in headers.items()}
    return fields | {"url": url, "disabled": disabled}


def _our_fields(endpoint: Endpoint) -> Fields:
    stored = endpoint.credentials
    fields = _fields(endpoint, stored.url, stored.headers, endpoint.state == "disabled")
    return fields | {"secret": stored.secret}


def _withheld(theirs: models.SvixEndpoint) -> list[str]:
    withheld = sorted(_HEADER + name.lower() for name in theirs.withheld_headers)
    withheld += ["signing key"] if theirs.secret.startswith(ed25519.PUBLIC_PREFIX) else []
    withheld += ["query over channels"] if theirs.channels_query else []
    return withheld + (["transformation"] if theirs.transformed else [])


def _still_lacking(theirs: models.SvixEndpoint, ours: Endpoint, last: LastRead) -> list[str]:
    """Whoever activated the endpoint here has dealt with all that was withheld until then."""
    has = {*_our_fields(ours), *(last.withheld if ours.state == "active" else ())}
    if for_receiver(ours.credentials.secret) == theirs.secret:
        has.add("signing key")
    return [each for each in _withheld(theirs) if each not in has]


class EndpointImport:
    def __init__(
        self,
        engine: Engine,
        given: models.SvixImport,
        account: Account | None,
        read: dict[str, LastRead],
    ) -> None:
        """The account is None in a dry run that would have created it."""
        self._engine, self._given, self._account = engine, given, account
        self._account_id = account.id if account else ""
        self._count = 0
        self.read = read  # What the last import read, brought up to date as this one goes.

    async def run(self, all_theirs: list[models.SvixEndpoint]) -> list[models.Imported]:
        owned = (
            await svix_endpoints.of_account(self._engine, self._account_id) if self._account else {}
        )
        self._count = len(owned)
        by_svix_id = {each.svix_id: each for each in owned.values()}
        results = []
        # Removals come first, because a new endpoint may have taken a removed one's uid.
        for gone in sorted(self.read.keys() - {each.id for each in all_theirs}):
            last = self.read.pop(gone)
            if ours := by_svix_id.get(gone):
                results.append(await self._remove(gone, ours, last))
        for theirs in all_theirs:
            result = models.Imported("endpoint", theirs.id, "created")
            try:
                await self._take(theirs, by_svix_id.get(theirs.id), result)
            except Refusal as refusal:
                result = failure(result, refusal)
            results.append(result)
        return results

    async def _remove(self, svix_id: str, ours: Endpoint, last: LastRead) -> models.Imported:
        here = _our_fields(ours)
        changed = [name for name, was in last.digests.items() if digest(here.get(name)) != was]
        if kept := sorted(set(changed) - {"disabled"}):
            detail = "It was deleted in Svix, but is kept because it was changed here."
            return models.Imported("endpoint", svix_id, "unchanged", kept, detail=detail)
        if not self._given.dry_run:
            await endpoints.remove_endpoint(self._engine, self._account_id, ours.id)
        self._count -= 1
        return models.Imported("endpoint", svix_id, "removed")

    async def _take(
        self, theirs: models.SvixEndpoint, ours: Endpoint | None, result: models.Imported
    ) -> None:
        last = self.read.get(theirs.id)
        if ours is None and last and not self._given.restore:
            result.outcome = "deleted_here"
            return
        new = self._as_new(theirs)
        fields = _fields(new, new.url, new.headers, theirs.disabled)
        if new.secret:
            fields["secret"] = new.secret
        if ours:
            await self._update(theirs, ours, fields, last or LastRead(), result)
        else:
            result.lacking = _withheld(theirs)
            await self._create(theirs.id, new)
        self.read[theirs.id] = LastRead(digests(fields), _withheld(theirs))

    def _as_new(self, theirs: models.SvixEndpoint) -> models.NewEndpoint:
        fields = {name: getattr(theirs, name) for name in (*_PLAIN_FIELDS, "url", "headers")}
        new = checked(fields | {"external_id": theirs.uid}, models.NewEndpoint)
        # Its receiver was written for Svix, and will not answer Pombo's challenge.
        new.verified, new.challenge = True, False
        new.state = "disabled" if theirs.disabled else "paused" if _withheld(theirs) else "active"
        if theirs.secret.startswith(ed25519.PUBLIC_PREFIX):
            new.key_type = "ed25519"
        else:
            new.secret = with_prefix(theirs.secret)
            check_secret(new.secret)
        return check_new(self._engine.settings, new)

    async def _create(self, svix_id: str, new: models.NewEndpoint) -> None:
        if not self._given.dry_run:
            await endpoints.create_endpoint(self._engine, self._account_id, new, svix_id)
            return
        settings = self._engine.settings
        policy = settings.all_policies[
            self._account.policy if self._account else settings.default_policy
        ]
        if self._count >= policy.max_endpoints:
            detail = f"The policy {policy.name} allows {policy.max_endpoints} endpoints."
            raise Refusal("endpoint_limit", detail)
        self._count += 1

    async def _update(
        self,
        theirs: models.SvixEndpoint,
        ours: Endpoint,
        fields: Fields,
        last: LastRead,
        result: models.Imported,
    ) -> None:
        merged = merge(fields, _our_fields(ours), last.digests)
        result.outcome, result.kept = merged.outcome, merged.kept
        result.lacking = _still_lacking(theirs, ours, last)
        taken, state = dict(merged.taken), ours.state
        if "disabled" in taken:
            state = "disabled" if taken.pop("disabled") else "active"
        if state == "active" and result.lacking:
            state, result.outcome = "paused", "updated"
        if self._given.dry_run:
            return

        target = self._engine, self._account_id, ours.id
        if secret := taken.pop("secret", None):
            await endpoints.rotate_secret(*target, models.Rotation(secret))
        if changed := {name for name in taken if name.startswith(_HEADER)}:
            taken = {name: value for name, value in taken.items() if name not in changed}
            mine = ours.credentials.headers.items()
            taken["headers"] = {n: v for n, v in mine if _HEADER + n.lower() not in changed} | {
                n: v for n, v in theirs.headers.items() if _HEADER + n.lower() in changed
            }
        if taken:
            await endpoints.change_endpoint(*target, models.EndpointChange(**taken))
        if state != ours.state:
            await svix_endpoints.switch(*target, state, verified=True)
