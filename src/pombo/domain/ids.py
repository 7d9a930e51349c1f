"""Typed, prefixed ids."""

import re
from random import Random

from pombo.domain.refusal import not_found
from pombo.domain.times import MILLISECOND
from pombo.models import ACCOUNT_CHARACTER, MAX_NAME, TYPE_CHARACTER

_FORMS = {
    "account": re.compile(f"{ACCOUNT_CHARACTER}{{1,{MAX_NAME}}}"),
    "endpoint": re.compile(r"ep_[0-9a-f]{20}"),
    "event": re.compile(r"evt_[0-9a-f]{28}"),
    "event type": re.compile(f"{TYPE_CHARACTER}{{1,{MAX_NAME}}}"),
    "key": re.compile(r"key_[0-9a-f]{20}"),
    "delivery": re.compile(r"dlv_[0-9a-f]{28}(0|[1-9a-f][0-9a-f]{0,14})"),
}


def new_event_id(now: int, random: Random) -> str:
    """The id starts with the time, so new rows go at the end of every table that it keys."""
    return f"evt_{now // MILLISECOND:011x}{random.getrandbits(68):017x}"


def event_time(event_id: str) -> int:
    """When the event arrived, to the millisecond."""
    return int(event_id[4:15], 16) * MILLISECOND


def new_endpoint_id(random: Random) -> str:
    return f"ep_{random.getrandbits(80):020x}"


def is_id(kind: str, text: str) -> bool:
    return _FORMS[kind].fullmatch(text) is not None


def checked_id(kind: str, text: str) -> str:
    """Return the text if it has the form of an id. Otherwise raise a 404, with no query."""
    if not is_id(kind, text):
        raise not_found(kind)
    return text


def split_delivery_id(text: str) -> tuple[str, int]:
    """A delivery's id holds its key: the event's id and an ordinal."""
    checked_id("delivery", text)
    return f"evt_{text[4:32]}", int(text[32:], 16)


def event_id_in(text: str) -> str | None:
    """The event that an event's or a delivery's id names, in any letter case."""
    text = text.lower()
    if is_id("delivery", text):
        return split_delivery_id(text)[0]
    return text if is_id("event", text) else None
