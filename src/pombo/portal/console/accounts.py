"""The console's pages that find, create and change accounts, and open their portals."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Self
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct
from msgspec.structs import asdict
from starlette.datastructures import QueryParams
from starlette.responses import RedirectResponse, Response

from pombo import models
from pombo.domain.policy import NOTICES_POLICY
from pombo.domain.refusal import Refusal, invalid
from pombo.operations import accounts
from pombo.operations.access import sessions
from pombo.operations.pages import console_queries, portal_queries
from pombo.portal import merging
from pombo.portal.page import Pages
from pombo.portal.visit import Visit, convert, read_number

pages = Pages()


class AccountForm(Struct):
    """An account's settings as text. An empty policy or envelope is left as it is."""

    name: str = ""
    policy: str = ""
    envelope: str = ""
    rate_per_second: str = ""
    svix_headers: str = ""
    metadata: str = ""

    @classmethod
    def showing(cls, account: models.Account) -> Self:
        return cls(
            (account.name or "").strip(),
            account.policy,
            account.envelope,
            rate_per_second=str(account.rate_per_second or ""),
            svix_headers="yes" if account.svix_headers else "",
            metadata=msgspec.json.encode(account.metadata).decode() if account.metadata else "",
        )

    @classmethod
    def typed(cls, form: QueryParams) -> Self:
        return cls(*(form.get(name, "").strip() for name in cls.__struct_fields__))

    def change_from(self, saved: Self) -> models.AccountChange:
        fields = {
            name: _READERS.get(name, _text_or_none)(value)
            for name, value in asdict(self).items()
            if value != getattr(saved, name) and (value or name not in ("policy", "envelope"))
        }
        return convert(fields, models.AccountChange)


def _text_or_none(text: str) -> str | None:
    return text or None


def _read_metadata(text: str) -> object:
    try:
        return msgspec.json.decode(text or "{}")
    except (msgspec.DecodeError, RecursionError):
        raise invalid("metadata", "write a JSON object.") from None


_READERS: dict[str, Callable[[str], object]] = {
    "rate_per_second": read_number,
    "svix_headers": bool,
    "metadata": _read_metadata,
}


@pages.add("GET", "/console/accounts")
async def search_accounts(visit: Visit) -> Response:
    text = visit.query.get("q", "").strip()
    page = await console_queries.search_accounts(visit.engine, text, visit.paging)
    return visit.render("console/accounts", page=page)


@pages.add("GET POST", "/console/accounts/new")
async def add_account(visit: Visit) -> Response:
    account_id, form = visit.form.get("id", "").strip(), AccountForm.typed(visit.form)

    def form_page(status: int, refusal: Refusal | None = None) -> Response:
        context = {"form": form, "policies": _policies(visit), "taken": status == 409}
        return visit.render("console/new_account", status, refusal=refusal, **context)

    if not visit.posted:
        return form_page(200)
    if account_id == models.NOTICES_ACCOUNT:
        form.policy = NOTICES_POLICY
    try:
        change = form.change_from(AccountForm())
        # An id that is taken is refused, so that a slip cannot change another account.
        if await _exists(visit, account_id):
            return form_page(409)
        await accounts.put_account(visit.engine, account_id, change)
    except Refusal as refusal:
        return form_page(refusal.status, refusal)
    return visit.redirect("/account", id=account_id, done="saved")


# The id goes in the query: an account may be called `..`, which a browser removes from a path.
@pages.add("GET POST", "/console/account")
async def show_account(visit: Visit) -> Response:
    account = await accounts.get_account(visit.engine, visit.query.get("id", ""))
    saved = AccountForm.showing(account)
    if not visit.posted:
        return await _account_page(visit, account, saved)
    typed = AccountForm.typed(visit.form)
    form, conflicts = merging.merge(typed, saved, visit.form.get("shown", ""))
    if conflicts:
        return await _account_page(visit, account, form, 409, conflicts=conflicts)
    try:
        change = form.change_from(saved)
        # The button's value names what was confirmed, so a different choice is asked about again.
        choice = f"{form.policy} {form.envelope}"
        if (change.policy or change.envelope) and visit.form.get("confirmed") != choice:
            used = Counter(await portal_queries.endpoint_environments(visit.engine, account.id))
            if used:
                policy = accounts.get_policy(visit.engine, form.policy or account.policy)
                question = {"choice": choice, "policy": policy, "endpoints": max(used.values())}
                return await _account_page(visit, account, form, question=question)
        await accounts.put_account(visit.engine, account.id, change)
    except Refusal as refusal:
        return await _account_page(visit, account, form, refusal.status, refusal=refusal)
    return visit.redirect("/account", id=account.id, done="saved")


@pages.add("POST", "/console/portal")
async def open_portal(visit: Visit) -> Response:
    new = models.NewPortalLink(visit.locale, read_only="read_only" in visit.form)
    account_id = visit.form.get("id", "")
    link = await sessions.create_portal_link(visit.engine, account_id, new, visit.token)
    return RedirectResponse(urlsplit(link.url).path, 303)


async def _account_page(
    visit: Visit, account: models.Account, form: AccountForm, status: int = 200, **given: Any
) -> Response:
    return visit.render(
        "console/account",
        status,
        account=account,
        form=form,
        shown=merging.fingerprints(AccountForm.showing(account)),
        policy=accounts.get_policy(visit.engine, account.policy),
        policies=_policies(visit, account),
        activities=await portal_queries.list_activity(
            visit.engine, account.id, None, whole_url=False
        ),
        **dict.fromkeys(["refusal", "question", "conflicts"]) | given,
    )


def _policies(visit: Visit, account: models.Account | None = None) -> list[models.Policy]:
    """The policies to choose from. The one for Pombo's own notices is not for customers."""
    may_have = account and (
        account.id == models.NOTICES_ACCOUNT or account.policy == NOTICES_POLICY
    )
    policies = visit.engine.settings.all_policies.values()
    return [each.describe() for each in policies if each.name != NOTICES_POLICY or may_have]


async def _exists(visit: Visit, account_id: str) -> bool:
    try:
        await accounts.get_account(visit.engine, account_id)
    except Refusal:
        return False
    return True
