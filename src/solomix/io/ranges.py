"""Read a file, here or behind a URL, a range at a time."""

import io
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, BinaryIO, cast

from solomix.io import remote
from solomix.io.locations import is_url
from solomix.io.remote import FileState

MIN_FETCH_BYTES = 1 << 18
MAX_FETCH_BYTES = 1 << 24
MAX_SKIP_BYTES = 1 << 22  # to read through this much is about as quick as to start again after it


def file_state(location: str) -> FileState:
    if is_url(location):
        return remote.current_state(location)
    status = os.stat(location)
    return FileState(status.st_size, str(status.st_mtime_ns))


def read_range(location: str, start: int, end: int) -> bytes:
    if is_url(location):
        return remote.fetch(location, start, end)
    with open(location, "rb") as file:
        file.seek(start)
        return file.read(end - start)


def open_file(location: str, size_bytes: int) -> AbstractContextManager[BinaryIO]:
    return open_range(location, 0, size_bytes) if is_url(location) else open(location, "rb")


@contextmanager
def open_range(location: str, start: int, size_bytes: int, head: bytes = b"") -> Iterator[BinaryIO]:
    """So many bytes from `start`, as a file. `head` is their beginning, if that was read already."""
    if len(head) >= size_bytes:
        yield io.BytesIO(head[:size_bytes])
        return
    file = _RangeFile(location, start, size_bytes, head)
    try:
        yield cast(BinaryIO, file)
    finally:
        if file.failure:
            raise file.failure


class SizedFile(io.RawIOBase):
    """A read-only file that can be sought in. A subclass sets `size`, and its `readinto` moves `position`."""

    size: int
    position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = max(0, (0, self.position, self.size)[whence] + offset)
        return self.position


class _RangeFile(SizedFile):
    """It holds a failure back, because a C library would take one for the end of the file and carry on."""

    def __init__(self, location: str, start: int, size_bytes: int, head: bytes) -> None:
        self._location, self._start, self.size = location, start, size_bytes
        self._head = self._chunk = head[:size_bytes]
        self._chunk_start = 0
        self.failure: BaseException | None = None

    def readinto(self, buffer: Any) -> int:
        target, done = memoryview(buffer).cast("B"), 0
        wanted = min(len(target), self.size - self.position)
        while done < wanted and not self.failure:
            try:
                piece = self._piece(wanted - done)
            except BaseException as error:  # Ctrl-C too
                self.failure = error
                break
            target[done : done + len(piece)] = piece
            done += len(piece)
            self.position += len(piece)
        return done

    def _piece(self, wanted: int) -> memoryview:
        if self.position < len(self._head):
            return memoryview(self._head)[self.position :][:wanted]
        skipped = self.position - self._chunk_start - len(self._chunk)
        if self.position < self._chunk_start or skipped >= 0:
            ahead = 2 * len(self._chunk) if 0 <= skipped <= MAX_SKIP_BYTES else 0
            size = min(max(wanted, ahead, MIN_FETCH_BYTES), MAX_FETCH_BYTES, self.size - self.position)
            start = self._start + self.position
            chunk = read_range(self._location, start, start + size)
            if len(chunk) < size:
                raise ValueError("is cut short; download or export it again")
            self._chunk_start, self._chunk = self.position, chunk
        return memoryview(self._chunk)[self.position - self._chunk_start :][:wanted]
