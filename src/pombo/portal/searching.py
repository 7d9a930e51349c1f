"""Searching, telling and exporting an account's events, as the portal and the console both do."""

from typing import Any, TypeVar

from starlette.responses import Response, StreamingResponse

from pombo import models
from pombo.domain.refusal import Refusal
from pombo.operations import search
from pombo.portal.visit import Visit, convert, read_time

_TIMES = ("since", "until")

T = TypeVar("T")


def viewer(visit: Visit) -> search.Viewer:
    """The console shows only origins, like a read-only session, because URLs can hold secrets."""
    in_portal = visit.realm == "portal"
    whole_url = in_portal and not visit.grant.read_only
    return search.Viewer(visit.grant.environment, whole_url, is_customer=in_portal)


class FilterForm:
    """The filters in a page's query. A bad one is shown in the form, and not as an error page."""

    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self.refusal: Refusal | None = None
        self.times = dict.fromkeys(_TIMES)
        for name in _TIMES:
            try:
                self.times[name] = read_time(visit.query, name)
            except Refusal as refusal:
                self.refusal = refusal

    def read(self, shape: type[T], *names: str, **more: Any) -> T | None:
        """The times and the named fields as an operation's query, or None if one is wrong."""
        typed = {name: self._visit.query.get(name, "").strip() for name in names}
        given = {name: value for name, value in (typed | self.times | more).items() if value}
        try:
            query = convert(given, shape)
        except Refusal as refusal:
            self.refusal = refusal
        return None if self.refusal else query

    @property
    def status(self) -> int:
        return self.refusal.status if self.refusal else 200


async def search_page(visit: Visit, account_id: str) -> Response:
    form, page, outcomes = FilterForm(visit), models.EventPage([], None), {}
    # `text` asks for a search of the bodies, even if `q` is also a tag.
    typed = {"contains" if visit.query.get("text") else "q": visit.query.get("q", "").strip()}
    names = "type", "environment", "cursor"
    if query := form.read(search.EventQuery, *names, limit=visit.paging.limit, **typed):
        page = await search.search_events(visit.engine, account_id, query, viewer(visit))
        if page.matched == "id" and page.data:
            return open_event(visit, page.data[0].id)
        outcomes = await search.count_outcomes(visit.engine, account_id, page.data)
    context = {"form": form, "page": page, "outcomes": outcomes, "account_id": account_id}
    return visit.render("events/search", form.status, **context)


def open_event(visit: Visit, event_id: str) -> Response:
    if visit.realm == "console":
        return visit.redirect("/events", id=event_id)
    return visit.redirect(f"/events/{event_id}")


async def story_page(visit: Visit, account_id: str, event_id: str) -> Response:
    """An event can have a thousand endpoints, so they are paged. The one asked for comes first."""
    event = await search.get_story(visit.engine, account_id, event_id, viewer(visit))
    asked = visit.query.get("endpoint")
    stories = sorted(event.endpoints, key=lambda each: each.endpoint_id != asked)
    page = visit.paging.page_by_rank(stories)
    return visit.render("events/story", event=event, page=page, account_id=account_id)


async def export_page(visit: Visit, account_id: str) -> Response:
    """The form, or the file once the form has chosen a format."""
    form, names = FilterForm(visit), ("type", "tag", "environment", "format")
    query = form.read(search.ExportQuery, *names, bodies="bodies" in visit.query)
    if query and "format" in visit.query:
        export = await search.export_events(visit.engine, account_id, query, viewer(visit))
        return StreamingResponse(export.chunks, headers=export.headers)
    return visit.render("events/export", form.status, form=form, account_id=account_id)
