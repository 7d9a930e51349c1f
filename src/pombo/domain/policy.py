"""Policies: the retry rules and limits of an account, as data."""

import re
from collections.abc import Callable, Mapping
from types import GenericAlias
from typing import Annotated, Any, NamedTuple, get_type_hints

import msgspec
from msgspec import Meta

from pombo import models
from pombo.domain.input_faults import read_fault
from pombo.domain.times import HOUR, format_duration, parse_duration
from pombo.models import Duration, Limit

UNLIMITED = 2**62

Action = models.Action


class Policy(models.PolicyFields[int, int]):
    """Durations are microseconds, and a limit that is lifted is `UNLIMITED`."""

    def action(self, status: int) -> Action:
        """What a status other than 2xx calls for."""
        return self.responses.get(str(status)) or self.responses.get(f"{status // 100}xx", "retry")

    def describe(self) -> models.Policy:
        shown = {key: form.show(getattr(self, key)) for key, form in _FORMS.items()}
        return models.Policy(self.name, **shown)


# Written as in the configuration file. Each needs a value for every field of `PolicyFields`.
BUILT_IN: dict[str, dict[str, Any]] = {
    "standard": {
        "schedule": ["5s", "1m", "5m", "30m", "2h", "5h", "10h", "14h", "20h", "24h"],
        "schedule_from": "previous_attempt",
        "window": "4d",
        "jitter": 0.1,
        "timeout": "15s",
        "max_response_bytes": 8192,
        "oversized_response": "ignore",
        "on_unsafe_address": "retry",
        "on_edit": "keep",
        "disable_after": "5d",
        "catch_up": True,
        "challenge": False,
        "envelope": "data",
        "endpoint_concurrency": 16,
        "account_concurrency": 64,
        "daily_attempts": "unlimited",
        "max_backlog": 1_000_000,
        "max_endpoints": 50,
        "resends_per_minute": 60,
        "responses": {"410": "disable"},
    },
    "strict": {
        "schedule": ["1m", "5m", "30m", "2h", "6h", "23h"],
        "schedule_from": "first_attempt",
        "window": "24h",
        "jitter": 0.1,
        "timeout": "10s",
        "max_response_bytes": 8192,
        "oversized_response": "retry",
        "on_unsafe_address": "pause",
        "on_edit": "cancel",
        "disable_after": "never",
        "catch_up": False,
        "challenge": True,
        "envelope": "data",
        "endpoint_concurrency": 1,
        "account_concurrency": 2,
        "daily_attempts": 10_000,
        "max_backlog": 2000,
        "max_endpoints": 5,
        "resends_per_minute": 5,
        "responses": {
            **dict.fromkeys(["3xx", "4xx"], "fail"),
            **dict.fromkeys(["408", "425", "429", "5xx"], "retry"),
            **dict.fromkeys(["401", "403"], "pause"),
            "410": "disable",
        },
    },
    "simple": {
        "schedule": ["1m", "5m", "30m", "2h"],
        "schedule_from": "previous_attempt",
        "window": "24h",
        "jitter": 0,
        "timeout": "10s",
        "max_response_bytes": 8192,
        "oversized_response": "ignore",
        "on_unsafe_address": "pause",
        "on_edit": "cancel",
        "disable_after": "never",
        "catch_up": False,
        "challenge": False,
        "envelope": "payload",
        "endpoint_concurrency": 16,
        "account_concurrency": 64,
        "daily_attempts": "unlimited",
        "max_backlog": 1_000_000,
        "max_endpoints": 20,
        "resends_per_minute": 60,
        "responses": {"3xx": "retry", "4xx": "fail", "429": "retry", "5xx": "retry"},
    },
}

# The policy of the account that receives Pombo's own notices. An operator may redefine it.
# It never pauses or disables an endpoint, because the notice of that would have nowhere to go.
NOTICES_POLICY = "notices"
_NOTICES = {
    "extends": "simple",
    "envelope": "data",
    "schedule": ["5s", "1m", "5m", "30m", "2h", "6h", "12h", "24h"],
    "window": "3d",
    "responses": {"4xx": "retry"},
    "on_unsafe_address": "retry",
    "on_edit": "keep",
    "catch_up": True,
}


def resolve_policies(tables: Mapping[str, Mapping[str, Any]]) -> dict[str, Policy]:
    """The built-in policies and those the operator derived. A ValueError names the bad key."""
    if "standard" in tables:
        raise ValueError(
            'policies.standard: it is built in; derive one with extends = "standard". If this '
            "table is from Pombo 0.1, rename it own_standard, which is the name its accounts get"
        )
    for name in BUILT_IN.keys() & tables.keys():
        raise ValueError(f'policies.{name}: it is built in; derive one with extends = "{name}"')
    sources = {**BUILT_IN, NOTICES_POLICY: _NOTICES, **tables}

    def fields_of(name: str, children: tuple[str, ...]) -> dict[str, Any]:
        own = dict(sources[name])
        if name in BUILT_IN:
            return _read(name, own)
        parent = own.pop("extends", None)
        if not isinstance(parent, str) or parent not in sources:
            others = ", ".join(other for other in sources if other != name)
            raise ValueError(f"policies.{name}.extends: name one of {others}")
        if parent in children:
            raise ValueError(f"policies.{name}.extends: it leads back to {parent}")
        inherited, own = fields_of(parent, (*children, name)), _read(name, own)
        return inherited | own | {"responses": inherited["responses"] | own.get("responses", {})}

    return {name: _checked(Policy(name, **fields_of(name, ()))) for name in sources}


def _read(name: str, table: Mapping[str, Any]) -> dict[str, Any]:
    fields = {}
    for key, value in table.items():
        try:
            if key not in _FORMS:
                raise ValueError(f"unknown key; the keys are extends, {', '.join(_FORMS)}")
            fields[key] = _FORMS[key].read(value)
        except ValueError as error:
            raise ValueError(f"policies.{name}.{key}: {error}") from None
    return fields


def _checked(policy: Policy) -> Policy:
    steps, where = policy.schedule, f"policies.{policy.name}"
    from_first = policy.schedule_from == "first_attempt"
    if from_first and steps != sorted(set(steps)):
        raise ValueError(f"{where}.schedule: each step counts from the first attempt, so must rise")
    last = max(steps, default=0) if from_first else sum(steps)
    if last >= policy.window:
        raise ValueError(
            f"{where}.schedule: its last attempt, at {format_duration(last)}, is not inside "
            f"the window of {format_duration(policy.window)}"
        )
    if policy.timeout > HOUR:
        raise ValueError(f"{where}.timeout: it can be 1h at most")
    return policy


def _as(kind: Any) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        try:
            return msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            raise ValueError(read_fault(str(error), shape=kind).text) from None

    return read


def positive_duration(value: Any) -> int:
    if duration := parse_duration(str(value)):
        return duration
    raise ValueError("it must be longer than zero")


def _duration_or_never(value: Any) -> int | None:
    if str(value).lower() == "never":
        return None
    try:
        return positive_duration(value)
    except ValueError as error:
        raise ValueError(f'{error}; or give "never"') from None


def _schedule(value: Any) -> list[int]:
    return list(map(positive_duration, _as(Annotated[list[Any], Meta(max_length=100)])(value)))


def _limit(value: Any) -> int:
    if str(value).lower() == "unlimited":
        return UNLIMITED
    if not re.fullmatch(r"[1-9][0-9]{0,17}", str(value)):
        raise ValueError('give a whole number from 1 up, or "unlimited"')
    return int(value)


def _responses(value: Any) -> dict[str, Action]:
    table = {key.lower(): action for key, action in _as(dict[str, Action])(value).items()}
    for key in table:
        if not re.fullmatch(r"[13-9](xx|[0-9][0-9])", key):
            raise ValueError(f'"{key}" is not a status ("404") or a class ("4xx") other than 2xx')
    return table


class _Form(NamedTuple):
    """How a value is read from the configuration, and how the API shows it."""

    read: Callable[[Any], Any]
    show: Callable[[Any], Any] = lambda value: value


# The key is the type of a field in `PolicyFields`. Fields of other types need no conversion.
_SPECIAL_FORMS: dict[object, _Form] = {
    Duration: _Form(positive_duration, format_duration),
    Duration | None: _Form(_duration_or_never, lambda time: time and format_duration(time)),
    GenericAlias(list, Duration): _Form(_schedule, lambda steps: list(map(format_duration, steps))),
    Limit: _Form(_limit, lambda limit: None if limit == UNLIMITED else limit),
    dict[str, Action]: _Form(_responses),
}
_FORMS = {
    key: _SPECIAL_FORMS.get(kind) or _Form(_as(kind))
    for key, kind in get_type_hints(models.PolicyFields, include_extras=True).items()
    if key != "name"
}
