"""Open a clip's bytes from its path alone, be it a file here, a URL or a member of a pack."""

import hashlib
import io
import tarfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import BinaryIO

from solomix.store.locations import is_url
from solomix.store.members import MOVED, ParquetRow, TarMember, member_at, plain_name
from solomix.store.parquet_audio import read_row
from solomix.store.ranges import MIN_FETCH_BYTES, file_state, open_range, read_range

WHOLE_CLIP_BYTES = 1 << 23  # a clip up to this size takes one request
MAX_HEADER_BYTES = 1 << 14  # of a tar member, with its long name and extended attributes


def is_local_file(path: str) -> bool:
    return not (is_url(path) or member_at(path))


@contextmanager
def open_clip(path: str, from_start: bool = True) -> Iterator[BinaryIO]:
    """Raises OSError if it is missing, ValueError if its pack is damaged, and StorageError.

    Without `from_start`, the caller wants little more than the header before it stops or seeks.
    """
    head_bytes = WHOLE_CLIP_BYTES if from_start else MIN_FETCH_BYTES
    opened: AbstractContextManager[BinaryIO]
    match member_at(path):
        case TarMember() as member:
            opened = _open_member(member, head_bytes)
        case ParquetRow() as row:
            opened = io.BytesIO(read_row(row))
        case _ if is_url(path):
            head = read_range(path, 0, head_bytes)
            size_bytes = len(head) if len(head) < head_bytes else file_state(path).size_bytes
            opened = open_range(path, 0, size_bytes, head)
        case _:
            opened = open(path, "rb")  # noqa: SIM115
    with opened as file:
        if not hasattr(file, "name"):
            file.name = path  # type: ignore[misc]  # FFmpeg knows some formats only by their suffix
        yield file


def clip_digest(path: str) -> bytes:
    with open_clip(path) as file:
        return hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]


def open_tar(file: BinaryIO) -> tarfile.TarFile:
    return tarfile.open(fileobj=file, mode="r:", encoding="utf-8", errors="backslashreplace")


def _open_member(member: TarMember, head_bytes: int) -> AbstractContextManager[BinaryIO]:
    """The header comes with the audio, and shows that a stored path still means the same member."""
    end = member.offset + MAX_HEADER_BYTES + min(member.size_bytes, head_bytes)
    head = read_range(member.pack, member.offset, end)
    try:
        header = open_tar(io.BytesIO(head)).next()
    except tarfile.TarError:
        header = None
    if not header or (plain_name(header.name), header.size) != (member.name, member.size_bytes):
        raise ValueError(MOVED)
    return open_range(
        member.pack, member.offset + header.offset_data, header.size, head[header.offset_data :]
    )
