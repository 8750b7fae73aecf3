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

PIECE_BYTES = 1 << 20


def plain_tar(pack: str) -> str:
    """Where the tar file's uncompressed bytes are. Raises ValueError if they are damaged."""
    if not pack.lower().endswith(GZIPPED_SUFFIXES):
        return pack
    state = file_state(pack)
    try:
        folder = cache_folder(f"tars/{pack_key(pack)}")
        if not (copy := folder / f"{pack_key(repr(tuple(state)))}.tar").exists():
            with filelock.FileLock(folder / "lock"):
                if not copy.exists():
                    for old in folder.glob("*.tar"):  # of its earlier versions, and a killed process's draft
                        old.unlink()
                    _decompress(pack, state.size_bytes, copy)
    except OSError as error:
        if error.filename == pack:
            raise
        raise StorageError(
            f"{pack} cannot be decompressed into the cache: {error.strerror}. Make room there, or set "
            "SOLOMIX_CACHE to a folder on a larger disk."
        ) from error
    return str(copy)


def pack_key(text: str) -> str:
    """A name in the cache."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


def _decompress(pack: str, size_bytes: int, copy: Path) -> None:
    with atomic_path(copy) as draft, draft.open("wb") as plain, open_file(pack, size_bytes) as file:
        try:
            # What a cut file holds is kept, and the scan of the tar says that it is cut.
            with gzip.open(file) as stream, suppress(EOFError):
                while piece := stream.read1(PIECE_BYTES):
                    plain.write(piece)
        except (gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"is damaged or is not gzipped ({error}); download it again") from error
