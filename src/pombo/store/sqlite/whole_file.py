"""Reading a SQLite database as a whole, which needs no claim on it: a server may be running."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw

from pombo.store import disk
from pombo.store.driver import StoreError


@contextmanager
def reading(path: Path) -> Iterator[apsw.Connection]:
    try:
        with closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READWRITE)) as connection:
            connection.set_busy_timeout(5000)
            yield connection
    except apsw.Error as error:
        raise StoreError(f"{path}: {error}") from None


def damage(path: Path) -> list[str]:
    with reading(path) as connection:
        lines = [str(line) for (line,) in connection.execute("PRAGMA integrity_check")]
    return [] if lines == ["ok"] else lines


def back_up(path: Path, target: Path) -> None:
    """Write the database as it is at one moment. The file appears whole or not at all."""
    if target.exists():
        raise StoreError(f"{target} exists already. Name a new file.")
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".pombo-backup-") as scratch:
            draft = Path(scratch, "pombo.db").absolute()
            draft.touch(mode=0o600)
            with reading(path) as connection:
                connection.execute("VACUUM INTO ?", (str(draft),))
            disk.sync(draft)
            draft.rename(target)
        disk.sync(target.parent)
    except OSError as error:
        raise StoreError(f"{target} cannot be written: {error.strerror}") from None
