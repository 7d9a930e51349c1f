"""The links and the paths in the manual lead to things that exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [
    *ROOT.glob("*.md"),
    *sorted((ROOT / "docs").glob("*.md")),
    ROOT / "examples" / "README.md",
]
# A page may name a file from any of these, as in `rules/editing.py` for one in the package.
BASES = [ROOT / base for base in ("", "src/pombo", "src/pombo/portal", "tests")]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose_of(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.+)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_relative_links_lead_to_a_file_and_a_heading(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    links = re.findall(r"\]\((?!\w+:)([^)]+)\)", prose_of(page))
    assert [link for link in links if not leads_somewhere(link)] == []


@each_page
def test_the_files_that_a_page_names_exist(page):
    paths = re.findall(
        r"[` ](\w[a-z0-9_.-]*/[a-z0-9_/.-]+\.(?:py|html|sql|yaml))\b", prose_of(page)
    )
    assert [path for path in paths if not any((base / path).exists() for base in BASES)] == []
