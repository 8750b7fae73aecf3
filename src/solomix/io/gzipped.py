"""A gzipped tar cannot be read in the middle, so it is decompressed once into the cache."""

import gzip
import hashlib
import os
import zlib
from contextlib import suppress
from pathlib import Path

import filelock

from solomix.io.atomic import atomic_path
from solomix.io.folders import cache_folder
from solomix.io.members import GZIPPED_SUFFIXES
from solomix.io.ranges import file_state, open_file
from solomix.io.remote import StorageError
from solomix.io.urls import without_query

PIECE_BYTES = 1 << 20


def plain_tar(shard: str) -> str:
    """Where the tar file's uncompressed bytes are. Raises ValueError if they are damaged."""
    if not without_query(shard).lower().endswith(GZIPPED_SUFFIXES):
        return shard
    state = file_state(shard)
    try:
        folder = cache_folder(f"tars/{shard_key(shard)}")
        if not (copy := folder / f"{shard_key(repr(tuple(state)))}.tar").exists():
            with filelock.FileLock(folder / "lock"):
                if not copy.exists():
                    for old in folder.glob("*.tar"):  # of its earlier versions, and a killed process's draft
                        old.unlink()
                    _decompress(shard, state.size_bytes, copy)
    except OSError as error:
        if error.filename == shard:
            raise
        raise StorageError(
            f"{shard} cannot be decompressed into the cache: {error.strerror}. Make room there, or set "
            "SOLOMIX_CACHE to a folder on a larger disk."
        ) from error
    return str(copy)


def shard_key(text: str) -> str:
    """A name in the cache."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


def _decompress(shard: str, size_bytes: int, copy: Path) -> None:
    with atomic_path(copy) as draft, draft.open("wb") as plain, open_file(shard, size_bytes) as file:
        try:
            # What a cut file holds is kept, and the scan of the tar says that it is cut.
            with gzip.open(file) as stream, suppress(EOFError):
                while piece := stream.read1(PIECE_BYTES):
                    plain.write(piece)
        except (gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"is damaged or is not gzipped ({error}); download it again") from error
