"""Keeps an edit from undoing what someone else changed while the form was open.

The form carries a fingerprint of each field as it was shown. When it comes back, a field that the
user left alone takes its present value. One that both sides changed is a conflict.
"""

from hashlib import sha256
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

Form = TypeVar("Form", bound=Struct)


def fingerprint(value: object) -> str:
    return sha256(msgspec.json.encode(value)).hexdigest()[:16]


def fingerprints(form: Struct) -> str:
    """The value for the form's hidden field `shown`."""
    return " ".join(f"{name}:{fingerprint(value)}" for name, value in asdict(form).items())


def merge(typed: Form, current: Form, shown: str) -> tuple[Form, dict[str, object]]:
    """The current form with the user's own changes, and the present value of each conflict."""
    prints = dict(each.partition(":")[::2] for each in shown.split())
    changes, conflicts = {}, {}
    for name, present in asdict(current).items():
        value, original = getattr(typed, name), prints.get(name, fingerprint(present))
        if value != present and fingerprint(value) != original:
            changes[name] = value
            if fingerprint(present) != original:
                conflicts[name] = present
    return replace(current, **changes), conflicts
