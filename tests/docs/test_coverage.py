"""The manual names every setting, every policy key and every call of the client."""

import re
from pathlib import Path

import pytest

from pombo import Pombo
from pombo.config import Settings
from pombo.models import PolicyFields

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("configuration.md", Settings.__struct_fields__),
        ("configuration.md", PolicyFields.__struct_fields__),
        ("python-client.md", [name for name in dir(Pombo) if not name.startswith("_")]),
    ],
    ids=["settings", "policy keys", "calls"],
)
def test_a_page_names_them_all(page, names):
    named = re.findall(r"`\[?(\w+)", (DOCS / page).read_text())
    assert set(names) - set(named) == set()
