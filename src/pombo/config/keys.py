"""The admin key and the secret key. On SQLite, one that is not set lives in the data directory."""

import os
import secrets
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from pombo.config.settings import MIN_KEY_CHARS, ConfigError, Settings
from pombo.store import disk

_NAMES = ("secret_key", "api_key")
_STAGED = "secret_key.new"


def with_keys(settings: Settings) -> Settings:
    """The settings with both keys filled in. Raises ConfigError."""
    missing = [name for name in _NAMES if getattr(settings, name) is None]
    if settings.database is not None:
        if missing:
            variables = " and ".join(f"POMBO_{name.upper()}" for name in sorted(missing))
            raise ConfigError(
                f"With PostgreSQL, set {variables}, the same on every node. "
                "`openssl rand -hex 32` makes a good key."
            )
        return settings
    directory = Path(settings.data_dir)
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        return replace(settings, **{name: stored_key(directory / name) for name in missing})
    except OSError as error:
        raise ConfigError(f"data_dir: cannot use {directory}: {error.strerror}") from None


def stored_key(path: Path) -> str:
    if not path.exists():
        database = path.with_name("pombo.db")
        if path.name == "secret_key" and database.exists():
            raise ConfigError(
                f"{database} was made with a secret key that is not in {path}. "
                "Restore that file, or set POMBO_SECRET_KEY to the key."
            )
        _write_once(path, secrets.token_hex(32))
    key = path.read_text("utf-8-sig", errors="replace").strip()
    if len(key) < MIN_KEY_CHARS:
        raise ConfigError(f"{path}: a key needs {MIN_KEY_CHARS} characters or more")
    return key


def _write_once(path: Path, key: str) -> None:
    """Write the file atomically. If two processes race, the first one's key stays for both."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".key-") as draft:  # Mode 600.
        draft.write(f"{key}\n")
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            path.hardlink_to(draft.name)
    # A database that outlived its key in a power cut could never be read again.
    disk.sync(path.parent)


def stage_secret_key(directory: Path, key: str) -> str:
    """Save the next key, or a generated one, before the database is changed to it.

    A key left by an interrupted change is reused, since the database may already use it.
    """
    path = directory / _STAGED
    _write_once(path, key or secrets.token_hex(32))
    if key not in ("", staged := stored_key(path)):
        raise ConfigError(f"An unfinished change left another key in {path}. Finish with that one.")
    return staged


def adopt_secret_key(directory: Path) -> Path:
    """Put the staged key in place, and return the path of the file that keeps the old one."""
    kept = directory / f"secret_key.until-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
    kept.hardlink_to(directory / "secret_key")
    (directory / _STAGED).replace(directory / "secret_key")
    disk.sync(directory)
    return kept
