"""The pages that add, edit and remove an endpoint."""

from collections import Counter
from typing import Any

from msgspec import Struct
from starlette.responses import Response

from pombo import models
from pombo.domain.refusal import Refusal, invalid, not_found
from pombo.operations import accounts, catalogue, endpoints
from pombo.operations.pages import portal_queries
from pombo.portal import merging
from pombo.portal.customer import rows, unmatched
from pombo.portal.customer.forms import EndpointForm
from pombo.portal.page import ENDPOINT, PORTAL, Pages
from pombo.portal.visit import Visit, convert

pages = Pages()


class Question(Struct):
    """What the user should know before the form is saved."""

    types: list[unmatched.Unmatched]
    paths: list[unmatched.Unmatched]
    cancels: int | None  # None if this change cancels nothing, however many are waiting.
    policy: str
    change: dict[str, Any]

    @property
    def fingerprint(self) -> str:
        """Leaves out the exact count, which on a busy endpoint is different every time."""
        return merging.fingerprint([self.change, self.policy, bool(self.cancels)])

    def must_be_asked(self, visit: Visit) -> bool:
        """A confirmation does not count if the form or its effect has changed since."""
        asked = visit.form.get("asked", self.fingerprint)
        if "confirmed" in visit.form and asked == self.fingerprint:
            return False
        return bool(self.types or self.paths) or self.cancels is not None


@pages.add("GET POST", PORTAL + "/endpoints/new")
async def add_endpoint(visit: Visit) -> Response:
    form, with_room = EndpointForm.typed(visit.form), await environments_with_room(visit)
    usual = (with_room or visit.environments)[0]
    environment = (visit.form or visit.query).get("environment", usual)
    offered = visit.engine.settings.portal.kinds
    if (kind := (visit.form or visit.query).get("kind", offered[0])) not in offered:
        raise not_found("kind")
    context: dict[str, Any] = {"environment": environment, "with_room": with_room}
    context |= {"kind": kind, "offered": offered}
    if not visit.posted:
        return await _form_page(visit, form, **context)
    if faults := rows.find_faults(form, EndpointForm()):
        return await _form_page(visit, form, 422, faults=faults, **context)
    try:
        if environment not in visit.environments:
            raise invalid("environment", "choose one of those listed.")
        chosen = {"environment": environment, "kind": kind, "key_type": visit.form.get("key_type")}
        new = convert(form.fields() | chosen, models.NewEndpoint)
        question = await _question(visit, form, form.fields(), cancels=None)
        if question.must_be_asked(visit):
            return await _form_page(visit, form, question=question, **context)
        endpoint = await endpoints.create_endpoint(visit.engine, visit.account.id, new)
    except Refusal as refusal:
        return await _form_page(visit, form, refusal.status, refusal=refusal, **context)
    return visit.redirect(f"/endpoints/{endpoint.id}", done="created")


@pages.add("GET POST", ENDPOINT + "/edit")
async def edit_endpoint(visit: Visit) -> Response:
    endpoint = await endpoints.get_endpoint(*visit.endpoint)
    saved = EndpointForm.showing(endpoint)
    context: dict[str, Any] = {"endpoint": endpoint, "shown": merging.fingerprints(saved)}
    context["kind"] = endpoint.kind
    if not visit.posted:
        return await _form_page(visit, saved, **context)
    typed = EndpointForm.typed(visit.form)
    form, conflicts = merging.merge(typed, saved, visit.form.get("shown", ""))
    if conflicts:
        return await _form_page(visit, form, 409, conflicts=conflicts, **context)
    if faults := rows.find_faults(form, saved):
        return await _form_page(visit, form, 422, faults=faults, **context)
    try:
        rows.refuse_edited_masks(form, saved)
        before = saved.fields()
        changed = {name: v for name, v in form.fields().items() if not _same(v, before.get(name))}
        change = convert(changed, models.EndpointChange)
        cancels = await endpoints.count_cancelled_by(*visit.endpoint, change, by_customer=True)
        question = await _question(visit, form, changed, cancels)
        if question.must_be_asked(visit):
            return await _form_page(visit, form, question=question, **context)
        await endpoints.change_endpoint(*visit.endpoint, change, by_customer=True)
    except Refusal as refusal:
        if refusal.case == "headers_for_new_host":
            context["faults"] = rows.masked_headers(form)
        return await _form_page(visit, form, refusal.status, refusal=refusal, **context)
    return visit.redirect(f"/endpoints/{endpoint.id}", done="saved", cancelled=cancels or None)


@pages.add("GET POST", ENDPOINT + "/remove")
async def remove_endpoint(visit: Visit) -> Response:
    endpoint = await endpoints.get_endpoint(*visit.endpoint)
    if not visit.posted:
        return visit.render("customer/remove", endpoint=endpoint)
    await endpoints.remove_endpoint(*visit.endpoint)
    return visit.redirect(done="removed", cancelled=endpoint.backlog or None)


async def environments_with_room(visit: Visit) -> list[str]:
    """Those of the session's environments that may have another endpoint."""
    limit = visit.engine.settings.all_policies[visit.account.policy].max_endpoints
    used = Counter(await portal_queries.endpoint_environments(visit.engine, visit.account.id))
    return [name for name in visit.environments if used[name] < limit]


def _same(one: object, other: object) -> bool:
    """Compares as JSON, because in Python 1 == True, and to a filter those differ."""
    return merging.fingerprint(one) == merging.fingerprint(other)


async def _question(
    visit: Visit, form: EndpointForm, change: dict[str, Any], cancels: int | None
) -> Question:
    question = Question([], [], cancels, visit.account.policy, change)
    if change.keys() & {"event_types", "filter"}:
        types, paths = (
            await catalogue.list_summaries(visit.engine, visit.grant),
            list(dict(form.filter)),
        )
        question.types = unmatched.unknown_types(form.event_types, types)
        question.paths = await unmatched.unknown_paths(visit.engine, paths, form.event_types, types)
    return question


async def _form_page(visit: Visit, form: EndpointForm, status: int = 200, **given: Any) -> Response:
    absent = dict.fromkeys(["endpoint", "refusal", "question", "conflicts"])
    return visit.render(
        "customer/endpoint_form",
        status,
        form=form,
        types=await catalogue.list_summaries(visit.engine, visit.grant),
        policy=accounts.get_policy(visit.engine, visit.account.policy),
        **absent | {"faults": {}} | given,
    )
