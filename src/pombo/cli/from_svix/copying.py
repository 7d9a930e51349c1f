"""Hands what is read from Svix to Pombo, and reports on it."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, get_args

import click
import httpx
import msgspec

from pombo import models
from pombo.cli.from_svix.reader import Application, Reader
from pombo.cli.output import Output, print_grid, progress, warn
from pombo.cli.parallel import by_account
from pombo.domain.refusal import Refusal

if TYPE_CHECKING:
    from pombo.client import Pombo

_KINDS = ("event type", "application", "endpoint")
_TIMEOUT_S = 30


def copy_from_svix(
    pombo: Pombo, out: Output, source: str, token: str, restore: bool, dry_run: bool
) -> None:
    report = _Report(out)
    with _connect(source, token) as http:
        reader = Reader(http)
        try:
            items: list[Application | models.SvixEventType] = [*reader.event_types()]
            items += reader.applications()
        except Refusal:
            raise click.ClickException("There is no Svix API at that URL. Check --from.") from None

        def take(item: Application | models.SvixEventType) -> models.ImportResults:
            whole = reader.whole(item) if isinstance(item, Application) else item
            return pombo.import_from_svix(whole, restore=restore, dry_run=dry_run)

        with progress("Checking" if dry_run else "Importing", len(items)) as advance:
            for item, done in by_account(items, _name, take):
                if isinstance(done, models.ImportResults):
                    results = done.results
                else:
                    results = [_failed(item, done.detail)]
                for result in results:
                    report.add(result, _name(item))
                advance(1)
    report.finish(dry_run)


def _connect(source: str, token: str) -> httpx.Client:
    url, token = source.strip().rstrip("/").removesuffix("/api/v1"), token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise click.BadParameter("give it as Svix printed it.", param_hint="--token")
    try:
        if httpx.URL(url).scheme in ("http", "https"):
            headers = {"Authorization": f"Bearer {token}"}
            return httpx.Client(base_url=url, headers=headers, timeout=_TIMEOUT_S)
    except httpx.InvalidURL:
        pass
    raise click.BadParameter(
        "give a URL that starts with https:// or http://.", param_hint="--from"
    )


def _name(item: Application | models.SvixEventType) -> str:
    return (item.uid or item.id) if isinstance(item, Application) else item.name


def _failed(item: Application | models.SvixEventType, why: str) -> models.Imported:
    if isinstance(item, Application):
        return models.Imported("application", item.id, "failed", detail=why)
    return models.Imported("event type", item.name, "failed", detail=why)


class _Report:
    """Names each item that needs a look as it comes, and counts them all."""

    def __init__(self, out: Output) -> None:
        self._out = out
        self._counts: Counter[tuple[str, str]] = Counter()
        self._lacking = 0

    def add(self, result: models.Imported, owner: str) -> None:
        self._counts[result.kind, result.outcome] += 1
        self._lacking += bool(result.lacking)
        if self._out.as_json:
            application = None if result.kind == "event type" else owner
            self._out.line(msgspec.structs.asdict(result) | {"application": application}, "")
            return
        what = f"{result.kind} {owner}{f' {result.id}' if result.kind == 'endpoint' else ''}"
        if result.detail:
            warn(f"{what}: {'not imported: ' * (result.outcome == 'failed')}{result.detail}")
        elif result.kept:
            warn(f"{what}: changed on both sides; kept Pombo's {', '.join(result.kept)}.")
        if result.lacking:
            warn(f"{what}: not active, because it came without its {', '.join(result.lacking)}.")

    def finish(self, dry_run: bool) -> None:
        if not self._out.as_json:
            outcomes = get_args(models.ImportOutcome)
            header = ["", *(each.replace("_", " ").upper() for each in outcomes)]
            rows = [
                [f"{kind.capitalize()}s", *(f"{self._counts[kind, each]:,}" for each in outcomes)]
                for kind in _KINDS
            ]
            print_grid([header, *rows])
        if self._lacking:
            warn(
                f"Endpoints that lack something: {self._lacking:,}. Give it with `pombo endpoints "
                "update`, then run `pombo endpoints activate`."
            )
        if dry_run:
            warn("This was a dry run: nothing was changed.")
        if any(self._counts[kind, "failed"] for kind in _KINDS):
            raise SystemExit(1)
