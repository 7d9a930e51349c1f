"""Runs the code samples of README.md and docs/ against a real server.

A page's `python` blocks are one script and its `sh` blocks another. They run in the order they
begin, in an empty directory, against one fresh `pombo serve --dev`. Every `toml` block must load as
a configuration. Two comments can stand on the line before a block:

    <!-- not run: REASON -->   the block is left out
    <!-- file: NAME -->        the block is written to that file; pombo.toml configures the server

http://127.0.0.1:8040 stands for the server, and http://127.0.0.1:9000 for a receiver that answers
200. Nothing is run of a page whose samples name another host, install, or never end.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from pombo.config import load_settings
from tests.support.service import Service
from tests.support.using import stub

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUNNERS = {"python": [sys.executable, "-c"], "sh": ["bash", "-e", "-o", "pipefail", "-c"]}
ALIASES = {"py": "python", "bash": "sh", "shell": "sh"}

_BLOCK = re.compile(
    r"(?:<!-- *(?P<mark>not run|file): *(?P<note>[^\n]+?) *-->\s*?)?"
    r"^(?P<indent> *)```(?P<language>\w*)[^\n]*\n(?P<code>.*?)^ *```",
    re.M | re.S,
)
_UNFIT = re.compile(
    r"\b(https?|postgres(ql)?)://(?!127\.0\.0\.1:(8040|9000)\b)\S+"
    r"|^(\S*pip install|apt-get|docker|git clone|make|npm|pombo (serve|listen|tail))\b",
    re.M,
)


class Block(NamedTuple):
    language: str
    code: str
    line: int
    file: str | None


def blocks_of(page):
    text = page.read_text()
    return [
        Block(
            ALIASES.get(match["language"], match["language"]),
            re.sub(f"(?m)^{match['indent']}", "", match["code"]),
            text.count("\n", 0, match.start("code")) + 1,
            match["note"],
        )
        for match in _BLOCK.finditer(text)
        if match["mark"] != "not run"
    ]


def script_of(page, language):
    """Blank lines stand in for the prose, so that an error names the page's own line."""
    script = ""
    for block in blocks_of(page):
        if block.language == language and not block.file:
            script += "\n" * (block.line - 1 - script.count("\n")) + block.code
    return script


def scripts_of(page):
    run = [block.language for block in blocks_of(page) if not block.file]
    return {language: script_of(page, language) for language in run if language in RUNNERS}


CONFIGURATIONS = [
    pytest.param(block.code, id=f"{page.name}-{block.line}")
    for page in PAGES
    for block in blocks_of(page)
    if block.language == "toml"
]


@pytest.mark.parametrize("page", list(filter(scripts_of, PAGES)), ids=lambda page: page.name)
def test_a_pages_samples_run(page, tmp_path):
    for block in blocks_of(page):
        if (block.file or block.language in RUNNERS) and (unfit := _UNFIT.search(block.code)):
            pytest.fail(f"{page.name}:{block.line} has {unfit[0]}; mark it <!-- not run: WHY -->")
    files = {block.file: block.code for block in blocks_of(page) if block.file}
    config, data_dir = files.get("pombo.toml"), tmp_path / "pombo-data"
    with Service("--dev", config=config, data_dir=data_dir) as service, stub() as receiver:

        def localised(code):
            code = code.replace("http://127.0.0.1:8040", service.url)
            return code.replace("http://127.0.0.1:9000", receiver.url)

        for name, code in files.items():
            (tmp_path / name).write_text(localised(code))
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("POMBO_")}
        env = inherited | {
            "POMBO_URL": service.url,
            "POMBO_API_KEY": service.api_key,
            "POMBO_DATA_DIR": str(data_dir),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "no_proxy": "127.0.0.1,localhost",
        }
        for language, script in scripts_of(page).items():
            done = subprocess.run(
                [*RUNNERS[language], localised(script)],
                cwd=tmp_path,
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=180,
            )
            assert done.returncode == 0, done.stdout[-1000:] + done.stderr


@pytest.mark.parametrize("code", CONFIGURATIONS)
def test_a_configuration_loads(code, tmp_path):
    (tmp_path / "pombo.toml").write_text(code)
    assert load_settings({}, tmp_path / "pombo.toml", {}).all_policies
