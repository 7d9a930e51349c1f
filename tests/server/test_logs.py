"""Logging is set up for a whole process, so each case runs in one of its own."""

import json
import os
import pty
import subprocess
import sys

PRELUDE = """
import logging, structlog
from pombo.server.logs import configure_logs
configure_logs()
log = structlog.get_logger()
"""
FAILING = """
def fail():
    token = "CAN" + "ARY"
    raise ValueError(f"https://u:{token}@h.test/{token}?t={token} said \\x1b[2J\\nforged")
try:
    fail()
except ValueError:
    log.exception("failed \\x1b[2J", name="a\\nforged\\x9b")
    logging.getLogger("uvicorn.error").exception("library %s", "failed")
"""


def run(code, stderr):
    command = [sys.executable, "-c", PRELUDE + code]
    env = os.environ | {"NO_COLOR": "1"}
    return subprocess.run(command, stderr=stderr, env=env, check=True, timeout=60).stderr


def test_off_a_terminal_every_record_is_one_json_line():
    output = run(FAILING, subprocess.PIPE).decode()
    own, library = map(json.loads, output.splitlines())
    assert (own["event"], own["name"]) == ("failed \x1b[2J", "a\nforged\x9b")
    assert (library["event"], library["level"]) == ("library failed", "error")
    assert "ValueError: https://h.test said" in library["exception"]
    assert "CANARY" not in output


def test_on_a_terminal_no_text_can_drive_it_or_forge_a_line():
    screen, terminal = pty.openpty()
    with (
        os.fdopen(screen, "rb", buffering=0) as reader,
        os.fdopen(terminal, "wb", buffering=0) as writer,
    ):
        run(FAILING, writer)
        writer.write(b"END")
        output = b""
        while not output.endswith(b"END"):
            output += reader.read(4096)
    lines = output.decode().split("\r\n")
    assert r"failed \x1b[2J" in lines[0]
    assert all(line.isprintable() and not line.startswith("forged") for line in lines)
    assert b"CANARY" not in output


def test_a_log_that_cannot_be_written_does_not_raise():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as broken:
        run("log.info('lost'); import os; os._exit(0)", broken)
