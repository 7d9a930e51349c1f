"""Reads a JSON Lines file of any size, and reports each invalid line by its number."""

import io
import os
from collections.abc import Iterator
from typing import BinaryIO, Generic, TypeVar

import msgspec

from pombo.cli.output import progress, warn
from pombo.models import MAX_DATA_BYTES

T = TypeVar("T")

# The largest data, and room for the fields around it.
MAX_LINE = MAX_DATA_BYTES + 64 * 1024
_PROGRESS_STEP = 16 * 1024


class Lines(Generic[T]):
    """Iterates over the good lines, as their number and their value."""

    def __init__(self, file: BinaryIO, shape: type[T], label: str) -> None:
        self._file, self._label = file, label
        self._decoder = msgspec.json.Decoder(shape)
        self.bad = 0

    def refuse(self, number: int, why: str) -> None:
        self.bad += 1
        warn(f"line {number}: {why}")

    def __iter__(self) -> Iterator[tuple[int, T]]:
        number = 0
        for number, line in enumerate(self._read(), 1):
            try:
                if len(line) > MAX_LINE:
                    raise ValueError("It is too long. A line has room for 1 MiB of data.")
                if not line.isspace():
                    yield number, self._decode(line)
            except ValueError as error:
                self.refuse(number, str(error))
        if not number:
            warn("The file is empty.")

    def _read(self) -> Iterator[str]:
        # Bytes that are not UTF-8 are let through here, so that they spoil only their own line.
        text = io.TextIOWrapper(self._file, encoding="utf-8-sig", errors="surrogateescape")
        unshown = 0
        with text, progress(self._label, self._size()) as advance:
            while line := text.readline(MAX_LINE + 1):
                yield line
                unshown += len(line)
                while not line.endswith("\n") and (line := text.readline(MAX_LINE)):
                    unshown += len(line)
                if unshown >= _PROGRESS_STEP:
                    advance(unshown)
                    unshown = 0
            advance(self._size() or 0)

    def _size(self) -> int | None:
        try:
            return os.fstat(self._file.fileno()).st_size or None
        except io.UnsupportedOperation:
            return None

    def _decode(self, line: str) -> T:
        try:
            return self._decoder.decode(line.encode())
        except UnicodeError:
            raise ValueError("It is not UTF-8. Save the file as UTF-8.") from None
        except RecursionError:
            raise ValueError("It is nested too deeply.") from None
        except msgspec.ValidationError as error:
            raise ValueError(f"{error}.") from None
        except msgspec.DecodeError as error:
            rule = "Each line must be one whole JSON object, with no NaN, Infinity or comment."
            raise ValueError(f"{error}. {rule}") from None
