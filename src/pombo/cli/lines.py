"""Reads a JSON Lines file of any size, and reports each invalid line by its number."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, Generic, TypeVar

import msgspec

from pombo.cli.output import progress, warn
from pombo.domain.refusal import Refusal
from pombo.models import MAX_DATA_BYTES

T = TypeVar("T")

# The largest data, and room for the fields around it.
MAX_LINE = MAX_DATA_BYTES + 64 * 1024
_PROGRESS_STEP = 16 * 1024


class Records(ABC, Generic[T]):
    """Iterates over the good records of a file, as their number and their value."""

    unit: str  # What a record is called in a message.

    def __init__(self, shape: type[T], label: str) -> None:
        self._shape, self._label = shape, label
        self._decoder = msgspec.json.Decoder(shape)
        self.bad = 0

    @abstractmethod
    def __iter__(self) -> Iterator[tuple[int, T]]: ...

    def refuse(self, number: int, why: str) -> None:
        self.bad += 1
        warn(f"{self.unit} {number}: {why}")

    @contextmanager
    def _refusing(self, number: int) -> Iterator[None]:
        """Report whatever goes wrong in reading one record, and go on to the next."""
        try:
            yield
        except UnicodeError:
            self.refuse(number, "It is not UTF-8. Save the file as UTF-8.")
        except RecursionError:
            self.refuse(number, "It is nested too deeply.")
        except msgspec.ValidationError as error:
            self.refuse(number, Refusal.of_input(error, self._shape).detail)
        except msgspec.DecodeError as error:
            rule = "must be one whole JSON object, with no NaN, Infinity or comment"
            self.refuse(number, f"{error}. Each {self.unit} {rule}.")
        except ValueError as error:
            self.refuse(number, str(error))


class Lines(Records[T]):
    unit = "line"

    def __init__(self, file: BinaryIO, shape: type[T], label: str) -> None:
        super().__init__(shape, label)
        self._file = file

    def __iter__(self) -> Iterator[tuple[int, T]]:
        number = 0
        for number, line in enumerate(self._read(), 1):
            with self._refusing(number):
                if len(line) > MAX_LINE:
                    raise ValueError("It is too long. A line has room for 1 MiB of data.")
                if not line.isspace():
                    yield number, self._decoder.decode(line.encode())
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
        if isinstance(self._file, io.BytesIO):
            return len(self._file.getvalue())
        try:
            return os.fstat(self._file.fileno()).st_size or None
        except io.UnsupportedOperation:
            return None
