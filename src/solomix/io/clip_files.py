"""Open a clip's bytes from its path alone, be it a file here, a URL or a member of a shard."""

import hashlib
import io
import tarfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import BinaryIO

from solomix.io.channels import split_channels
from solomix.io.gzipped import plain_tar
from solomix.io.locations import is_url
from solomix.io.members import CHECKED_BYTES, MOVED, Member, checksum, is_parquet, member_at, plain_name
from solomix.io.parquet_audio import read_row
from solomix.io.ranges import MIN_FETCH_BYTES, file_state, open_range, read_range
from solomix.io.urls import without_query

WHOLE_CLIP_BYTES = 1 << 23  # a clip up to this size takes one request
MAX_HEADER_BYTES = 1 << 14  # of a tar member, with its long name and extended attributes


def is_local_file(path: str) -> bool:
    return not (is_url(path) or member_at(path))


@contextmanager
def open_clip(path: str, from_start: bool = True) -> Iterator[BinaryIO]:
    """Raises OSError if it is missing, ValueError if its shard is damaged, and StorageError.

    Without `from_start`, the caller wants little more than the header before it stops or seeks.
    """
    head_bytes = WHOLE_CLIP_BYTES if from_start else MIN_FETCH_BYTES
    path, _ = split_channels(path)
    opened: AbstractContextManager[BinaryIO]
    if member := member_at(path):
        opened = (
            io.BytesIO(read_row(member)) if is_parquet(member.shard) else _open_in_tar(member, head_bytes)
        )
    elif is_url(path):
        head = read_range(path, 0, head_bytes)
        size_bytes = len(head) if len(head) < head_bytes else file_state(path).size_bytes
        opened = open_range(path, 0, size_bytes, head)
    else:
        opened = open(path, "rb")  # noqa: SIM115
    with opened as file:
        if not hasattr(file, "name"):
            file.name = without_query(path)  # type: ignore[misc]  # FFmpeg knows some formats only by their suffix
        yield file


def clip_digest(path: str) -> bytes:
    with open_clip(path) as file:
        return hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]


def open_tar(file: BinaryIO) -> tarfile.TarFile:
    return tarfile.open(fileobj=file, mode="r:", encoding="utf-8", errors="backslashreplace")


def _open_in_tar(member: Member, head_bytes: int) -> AbstractContextManager[BinaryIO]:
    """The header comes with the audio's start, and they show that a stored path still means this member."""
    tar, start = plain_tar(member.shard), member.position
    wanted_bytes = min(member.size_bytes, max(head_bytes, CHECKED_BYTES))
    head = read_range(tar, start, start + MAX_HEADER_BYTES + wanted_bytes)
    try:
        header = open_tar(io.BytesIO(head)).next()
    except tarfile.TarError:
        header = None
    if header:
        head = head[header.offset_data : header.offset_data + header.size]
        if member == (member.shard, start, header.size, checksum(head), plain_name(header.name)):
            return open_range(tar, start + header.offset_data, header.size, head)
    raise ValueError(MOVED)
