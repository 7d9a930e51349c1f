"""The admin key and the secret key. On SQLite, one that is not set lives in the data directory."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from pombo.config.settings import MIN_KEY_CHARS, ConfigError, Settings

_NAMES = ("secret_key", "api_key")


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
        return replace(settings, **{name: _stored_key(directory / name) for name in missing})
    except OSError as error:
        raise ConfigError(f"data_dir: cannot use {directory}: {error.strerror}") from None


def _stored_key(path: Path) -> str:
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
    """The file appears whole or not at all, and of two racing starts both read the winner's."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".key-") as draft:  # Mode 600.
        draft.write(f"{key}\n")
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            path.hardlink_to(draft.name)
    # A database that outlived its key in a power cut could never be read again.
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)
