"""Bringing in an application or an event type from Svix, for the first time or again."""

from typing import Any

import msgspec

from pombo import models
from pombo.domain import metadata
from pombo.domain.records import Account
from pombo.domain.refusal import Refusal, invalid
from pombo.engine import Engine
from pombo.operations.svix import applications, event_types
from pombo.operations.svix.importing_endpoints import EndpointImport
from pombo.operations.svix.merging import Fields, checked, digests, failure, merge
from pombo.store.svix import imports
from pombo.store.svix.event_types import EventType
from pombo.store.svix.imports import LastRead


class _Uid(msgspec.Struct):
    uid: models.AccountId | None


class _TypeLimits(msgspec.Struct):
    name: models.TypeName
    description: models.Description
    group_name: models.Label | None
    feature_flags: list[models.TypeName] | None


async def import_from_svix(engine: Engine, given: models.SvixImport) -> models.ImportResults:
    """Each item is written by the usual operations, so one that fails leaves the others done."""
    results: list[models.Imported] = []
    if entry := given.event_type:
        result = models.Imported("event type", entry.name, "created")
        try:
            await _import_event_type(engine, given, entry, result)
            results.append(result)
        except Refusal as refusal:
            results.append(failure(result, refusal))
    if application := given.application:
        result = models.Imported("application", application.id, "created")
        try:
            results += [result, *await _import_application(engine, given, application, result)]
        except Refusal as refusal:
            results.append(failure(result, refusal))
    return models.ImportResults(results)


async def _last_read(engine: Engine, name: str) -> LastRead | None:
    async with engine.store.read() as tx:
        return await imports.get(tx, engine.vault, name)


async def _remember(engine: Engine, name: str, read: LastRead) -> None:
    async with engine.store.write() as tx:
        await imports.save(tx, engine.vault, name, read)


def _application_fields(account: Account) -> Fields:
    return {
        "name": account.name,
        "rate_per_second": account.rate_per_second,
        "metadata": metadata.from_column(account.metadata),
        "uid": account.svix_uid,
    }


async def _import_application(
    engine: Engine,
    given: models.SvixImport,
    theirs: models.SvixApplication,
    result: models.Imported,
) -> list[models.Imported]:
    """Fill in the application's result, and return those of its endpoints."""
    settings = {name: getattr(theirs, name) for name in ("name", "rate_per_second", "metadata")}
    fields, uid = settings | {"uid": theirs.uid}, theirs.uid
    change = checked(settings, models.AccountChange)
    checked(fields, _Uid)
    metadata.check_metadata(theirs.metadata)
    key = imports.application_name(theirs.id)
    last, account = await _last_read(engine, key), await applications.find(engine, theirs.id)
    if account is None and last and not given.restore:
        result.outcome = "deleted_here"
        return []
    if account is None:
        last = None
        await _require_free(engine, uid)
        if not given.dry_run:
            account = await applications.create(engine, uid, change, theirs.id)
    else:
        merged = merge(fields, _application_fields(account), last.digests if last else {})
        result.outcome, result.kept = merged.outcome, merged.kept
        if "uid" in merged.taken:
            await _require_free(engine, uid)
        if merged.taken and not given.dry_run:
            new_uid = merged.taken.pop("uid", msgspec.UNSET)
            await applications.change(
                engine, account, new_uid, models.AccountChange(**merged.taken)
            )

    endpoints = EndpointImport(engine, given, account, dict(last.endpoints) if last else {})
    results = await endpoints.run(theirs.endpoints)
    if not given.dry_run and (read := LastRead(digests(fields), [], endpoints.read)) != last:
        await _remember(engine, key, read)
    return results


async def _require_free(engine: Engine, uid: str | None) -> None:
    if uid and await applications.find(engine, uid):
        raise invalid(
            "uid", f"another account here is called {uid}. Delete it, or rename this one."
        )


def _type_fields(entry: models.SvixEventType | EventType, flags: str, schemas: str) -> Fields:
    fields: dict[str, Any] = {
        name: getattr(entry, name)
        for name in ("description", "archived", "deprecated", "group_name")
    }
    # Parsed, so that the order of a schema's keys does not count.
    return fields | {"feature_flags": flags or None, "schemas": msgspec.json.decode(schemas)}


async def _import_event_type(
    engine: Engine, given: models.SvixImport, theirs: models.SvixEventType, result: models.Imported
) -> None:
    checked({name: getattr(theirs, name) for name in _TypeLimits.__struct_fields__}, _TypeLimits)
    if theirs.feature_flags_query:
        raise invalid("featureFlagsQuery", "Pombo takes only a list of feature flags.")
    schema_fields = event_types.schema_fields(theirs.schemas or None)
    flags = ",".join(sorted(theirs.feature_flags or ()))
    fields = _type_fields(theirs, flags, schema_fields["versions"] or "null")
    key = f"event type {theirs.name}"
    last, known = await _last_read(engine, key), await event_types.find(engine, theirs.name)
    taken = dict(fields)
    if known:
        ours = _type_fields(known, known.feature_flags or "", event_types.versions_of(known))
        merged = merge(fields, ours, last.digests if last else {})
        taken, result.kept, result.outcome = merged.taken, merged.kept, merged.outcome
    elif last and not given.restore:
        result.outcome = "deleted_here"
        return
    if given.dry_run:
        return
    if "schemas" in taken:
        taken |= schema_fields
        del taken["schemas"]
    if taken:
        await event_types.write(engine, theirs.name, taken)
    if (read := LastRead(digests(fields))) != last:
        await _remember(engine, key, read)
