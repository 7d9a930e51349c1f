"""Reading a running Svix through its API. Nothing is ever written to it."""

import time
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import click
import httpx
import msgspec
from msgspec import Raw, Struct

from pombo import models
from pombo.cli.text import printable
from pombo.client.request import escape
from pombo.domain.refusal import Refusal

T = TypeVar("T")

FIRST_WAIT_S = 0.5
_LONGEST_WAIT_S = 60
_TRIES = 5  # For a request that fails. One that is rate-limited gets far more tries.
_RATE_LIMITED_TRIES = 100
_PAGE = 250


class _Answer(Struct, rename="camel"):
    pass


class _Page(_Answer, Generic[T]):
    data: list[T]
    done: bool
    iterator: str | None = None


class _Resource(_Answer, kw_only=True):
    id: str
    uid: str | None = None
    metadata: dict[str, str] | None = None
    throttle_rate: int | None = None
    rate_limit: int | None = None  # Its name in older servers.

    def shared_fields(self) -> dict[str, Any]:
        rate = self.throttle_rate or self.rate_limit or None
        return {
            "id": self.id,
            "uid": self.uid,
            "metadata": self.metadata or {},
            "rate_per_second": rate,
        }


class Application(_Resource, kw_only=True):
    name: str


class _Endpoint(_Resource, kw_only=True):
    url: str
    description: str = ""
    disabled: bool | None = None
    event_types: list[str] | None = None
    filter_types: list[str] | None = None  # Its name in older servers.
    channels: list[str] | None = None
    channels_query: str | None = None


class _EventType(_Answer):
    name: str
    description: str = ""
    archived: bool | None = None
    deprecated: bool | None = None
    group_name: str | None = None
    feature_flag: str | None = None
    feature_flags: list[str] | None = None
    feature_flags_query: str | None = None
    schemas: dict[str, Raw] | None = None


class _Secret(_Answer):
    key: str


class _Headers(_Answer):
    headers: dict[str, str]
    sensitive: list[str]


class _Transformation(_Answer):
    enabled: bool | None = None


class Reader:
    """Threads can share one."""

    def __init__(self, http: httpx.Client) -> None:
        self._http = http
        self._has_transformations = True  # Until it shows that it is the open-source server.

    def applications(self) -> list[Application]:
        return list(self._all("/app", Application))

    def event_types(self) -> list[models.SvixEventType]:
        return [
            models.SvixEventType(
                each.name,
                each.description,
                bool(each.archived),
                bool(each.deprecated),
                each.group_name,
                each.feature_flags or ([each.feature_flag] if each.feature_flag else None),
                each.feature_flags_query,
                each.schemas,
            )
            for each in self._all(
                "/event-type", _EventType, include_archived=True, with_content=True
            )
        ]

    def whole(self, application: Application) -> models.SvixApplication:
        """With all its endpoints, or not at all: one that is left out would be taken as deleted."""
        path = f"/app/{escape(application.id)}/endpoint"
        listed = list(self._all(path, _Endpoint, order="ascending"))
        endpoints = [self._endpoint(f"{path}/{escape(each.id)}", each) for each in listed]
        return models.SvixApplication(
            **application.shared_fields(), name=application.name, endpoints=endpoints
        )

    def _endpoint(self, path: str, listed: _Endpoint) -> models.SvixEndpoint:
        headers = self._get(f"{path}/headers", _Headers)
        transformed = self._is_transformed(path)
        return models.SvixEndpoint(
            **listed.shared_fields(),
            url=listed.url,
            secret=self._get(f"{path}/secret", _Secret).key,
            description=listed.description,
            disabled=bool(listed.disabled),
            event_types=listed.event_types or listed.filter_types or None,
            channels=listed.channels or None,
            channels_query=listed.channels_query,
            headers=headers.headers,
            withheld_headers=headers.sensitive,
            transformed=transformed,
        )

    def _is_transformed(self, path: str) -> bool:
        if not self._has_transformations:
            return False
        try:
            return bool(self._get(f"{path}/transformation", _Transformation).enabled)
        except Refusal:
            self._get(path, _Endpoint)  # If this fails too, it is the endpoint that has gone.
            self._has_transformations = False
            return False

    def _all(self, path: str, kind: type[T], **query: Any) -> Iterator[T]:
        query["limit"] = _PAGE
        while True:
            page: _Page[T] = self._get(path, _Page[kind], **query)  # type: ignore[valid-type]
            yield from page.data
            if page.done:
                return
            if page.iterator in (None, query.get("iterator")):
                raise click.ClickException(f"Svix's list at {path} does not go on, nor end.")
            query["iterator"] = page.iterator

    def _get(self, path: str, kind: type[T], **query: Any) -> T:
        response = self._send(path, query)
        status = response.status_code
        if status in (404, 501):
            raise Refusal("not_found", "Part of it was deleted from Svix while it was being read.")
        if status in (401, 403):
            raise click.ClickException(f"Svix refused the token ({status}). Give its admin token.")
        try:
            if response.is_success:
                return msgspec.json.decode(response.content, type=kind)
            why = f"HTTP {status}"
        except msgspec.DecodeError as error:
            why = f"something that is not Svix's API ({error})"
        raise click.ClickException(printable(f"Svix answered {path} with {why}."))

    def _send(self, path: str, query: dict[str, Any]) -> httpx.Response:
        failures = 0
        for tries in range(_RATE_LIMITED_TRIES):
            wait_s = FIRST_WAIT_S * 2.0**tries
            try:
                response = self._http.get(f"/api/v1{path}", params=query)
            except httpx.RequestError as error:
                why = str(error) or type(error).__name__
            else:
                status, asked = response.status_code, response.headers.get("retry-after", "")
                if status != 429 and (status < 500 or status == 501):
                    return response
                why, wait_s = f"HTTP {status}", float(asked) if asked.isdecimal() else wait_s
                failures -= status == 429
            if (failures := failures + 1) == _TRIES:
                break
            time.sleep(min(max(wait_s, FIRST_WAIT_S), _LONGEST_WAIT_S))
        raise click.ClickException(printable(f"Svix does not answer: {why}. Run this again later."))
