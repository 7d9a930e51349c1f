"""One request for a page: who made it, what it holds, and the ways to answer it."""

import re
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from pombo import models
from pombo.domain.refusal import Refusal, invalid
from pombo.engine import Engine
from pombo.operations import holds
from pombo.operations.access.sessions import Realm, Session
from pombo.operations.paging import Paging
from pombo.portal.languages import choose_locale
from pombo.store.access.sessions import Grant

SESSION_COOKIE = "pombo_session"
LOCALE_COOKIE = "pombo_locale"
_PAGE_ROWS = 25
_NOTICES = ("done", "cancelled")  # The parts of a query that report what was just done.
_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 30, tzinfo=UTC)
_PAST_YEAR_9999 = re.compile(r"\+?[0-9]{5,6}-")

T = TypeVar("T")


class Visit:
    def __init__(self, engine: Engine, request: Request, realm: Realm, methods: list[str]) -> None:
        self.engine = engine
        self.request = request
        self.realm = realm
        self.methods = methods
        self.path: dict[str, str] = request.path_params
        self.query = request.query_params
        self.form = QueryParams()
        self.token = request.cookies.get(SESSION_COOKIE, "")
        self.session: Session | None = None
        self.grant = Grant()
        # A proxy may serve Pombo under a path. It strips that from requests, but links need it.
        self.root = urlsplit(engine.settings.public_url or "").path

    @property
    def posted(self) -> bool:
        return self.request.method == "POST"

    @property
    def can_reload(self) -> bool:
        """False in the answer to an action, such as Pause, whose address has no page to get."""
        return "GET" in self.methods

    @property
    def account(self) -> models.Account:
        assert self.session and self.session.account
        return self.session.account

    @property
    def endpoint(self) -> tuple[Engine, str, str]:
        """The first arguments of an operation on the endpoint in the path."""
        return self.engine, self.account.id, self.path["endpoint"]

    @property
    def service_is_held(self) -> bool:
        return holds.service_is_held(self.engine)

    @property
    def environments(self) -> tuple[str, ...]:
        only = self.grant.environment
        return (only,) if only else self.engine.settings.environments

    @property
    def paging(self) -> Paging:
        return Paging(_PAGE_ROWS, self.query.get("cursor"))

    @property
    def locale(self) -> models.Locale:
        wishes = [self.query.get("lang"), self.request.cookies.get(LOCALE_COOKIE)]
        browser = self.request.headers.get("accept-language", "")
        return choose_locale([*wishes, self.grant.locale], browser)

    @property
    def place(self) -> str:
        """The session's own part of the portal's path.

        Its cookie is limited to that path, so one browser can have several accounts open at once.
        """
        return self._derive("place")[:16]

    @property
    def csrf(self) -> str:
        return self._derive("csrf")

    def _derive(self, purpose: str) -> str:
        return sha256(f"{purpose} {self.token}".encode()).hexdigest()

    @property
    def home(self) -> str:
        return self.root + ("/console" if self.realm == "console" else f"/portal/{self.place}")

    def url(self, path: str = "/", **query: object) -> str:
        given = {name: value for name, value in query.items() if value not in (None, "")}
        return self.home + path + (f"?{urlencode(given)}" if given else "")

    def here(self, **changes: object) -> str:
        """A link to this page with changes to its query, and without any notice."""
        query = {
            name: value for name, value in self.query.items() if name not in _NOTICES
        } | changes
        return "?" + urlencode({name: value for name, value in query.items() if value})

    def render(self, template: str, status: int = 200, **context: Any) -> Response:
        # Imported here, so that a node whose pages nobody opens never loads Jinja or Babel.
        from pombo.portal.rendering import environment

        page = environment(self.locale).get_template(f"{template}.html")
        return HTMLResponse(page.render(context, visit=self), status)

    def redirect(self, path: str = "/", **query: object) -> Response:
        return RedirectResponse(self.url(path, **query), 303)

    def set_cookie(self, response: Response, name: str, value: str) -> None:
        """Set a cookie, or delete it if `value` is empty.

        The header is written here because Starlette can write `Partitioned` only from Python 3.14.
        """
        https = (self.engine.settings.public_url or "").startswith("https:")
        framed = self.request.headers.get("sec-fetch-dest") == "iframe"
        cookie = f"{name}={value}; Path={self.home}; HttpOnly"
        if self.realm == "portal" and (https or framed):
            cookie += "; SameSite=None; Secure; Partitioned"
        else:
            cookie += "; SameSite=Lax; Secure" if https else "; SameSite=Lax"
        response.headers.append("set-cookie", cookie if value else f"{cookie}; Max-Age=0")


def read_number(text: str) -> int | str | None:
    """None for an empty field. Text that is no whole number is left for `convert` to refuse."""
    return int(text) if text.isdecimal() and len(text) < 20 else text or None


def convert(fields: dict[str, Any], shape: type[T]) -> T:
    """Check what was typed by the API's own rules."""
    try:
        return msgspec.convert(fields, shape)
    except msgspec.ValidationError as error:
        raise Refusal.of_input(error, shape) from None


def read_time(fields: QueryParams, name: str) -> datetime | None:
    """The page's script sends a time with its zone. Without the script it is in UTC.

    A time in the far past or future is moved to one that can be shown in every zone.
    """
    if not (text := fields.get(name)):
        return None
    if _PAST_YEAR_9999.match(text):
        return _LATEST
    if text.startswith("0000-"):  # The year 1, in a zone east of UTC.
        return _EARLIEST
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise invalid(name, "give a date and a time.") from None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return min(max(moment, _EARLIEST), _LATEST).astimezone(UTC)
