"""What the cache holds, and how to prune it while other commands use it.

A process holds a shared lock on each part that it uses, and pruning needs the exclusive one.
"""

import shutil
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from solomix.errors import SolomixError
from solomix.io.folders import cache_root, lock_path

DAY_S = 86_400
HEX = "[0-9a-f]" * 16


class Kind(NamedTuple):
    meaning: str
    patterns: tuple[str, ...]  # of its entries' names, since SOLOMIX_CACHE may hold the user's own files too
    is_costly: bool = False  # cannot be made again from the audio, so it is pruned only by name


KINDS = {
    "banks": Kind("decoded audio, one bank for each sample rate", ("[0-9]*hz*", HEX)),
    "fingerprints": Kind("hashes of the files that were read", ("v[0-9]*.sqlite",)),
    "signatures": Kind(
        "what `split` and `overlap` compare to find copies", ("v[0-9]*.sqlite", "left-out-*.parquet")
    ),
    "tars": Kind("decompressed .tar.gz shards", (HEX * 2,)),
    "shards": Kind("lists of the clips in shards", (f"{HEX * 2}.parquet",)),
    "packs": Kind("lists of the clips in shards, from an earlier version", (f"{HEX * 2}.parquet",)),
    "features": Kind("pretrained models' features, for training detectors", (f"{HEX}*-*float*",)),
    "models": Kind("downloaded models", (f"*-{HEX}.*",)),
    "judges": Kind("language models' answers", (f"v[0-9]*-{HEX}*.sqlite",), is_costly=True),
    "tables": Kind("tables that were given as sources", (f"table-{HEX}*.parquet",), is_costly=True),
}


@dataclass(frozen=True)
class Entry:
    kind: str
    path: Path
    size_bytes: int
    unused_days: float


def cache_entries(kinds: Collection[str] = KINDS) -> list[Entry]:
    if unknown := [kind for kind in kinds if kind not in KINDS]:
        raise SolomixError(f"The cache has no kind '{unknown[0]}'. Choose from: {', '.join(KINDS)}.")
    return [
        _entry(kind, path)
        for kind in dict.fromkeys(kinds)
        for pattern in KINDS[kind].patterns
        for path in sorted((cache_root() / kind).glob(pattern))
    ]


def prune_cache(kinds: Collection[str] = (), unused_days: float = 0) -> tuple[list[Entry], list[Entry]]:
    """Delete the entries not used for so many days. Returns those, and the ones spared for being in use."""
    root, removed, spared = cache_root(), list[Entry](), list[Entry]()
    for entry in cache_entries(kinds or [name for name, kind in KINDS.items() if not kind.is_costly]):
        if entry.unused_days >= unused_days:
            with _unused(entry.path if entry.kind == "banks" else entry.path.parent, root) as is_unused:
                if is_unused and entry.path.is_dir() and not entry.path.is_symlink():
                    shutil.rmtree(entry.path)
                elif is_unused:
                    entry.path.unlink(missing_ok=True)
            (removed if is_unused else spared).append(entry)
    return removed, spared


def _entry(kind: str, path: Path) -> Entry:
    size_bytes, used_at_s = 0, 0.0
    for file in [path, *path.rglob("*")]:
        with suppress(FileNotFoundError):  # another command is at work there
            if file.is_file():
                status = file.stat()
                size_bytes += status.st_size
                used_at_s = max(used_at_s, status.st_atime, status.st_mtime)
    return Entry(kind, path, size_bytes, max(0, time.time() - used_at_s) / DAY_S if used_at_s else 0)


@contextmanager
def _unused(folder: Path, root: Path) -> Iterator[bool]:
    path = lock_path(folder, root)
    if sys.platform == "win32":  # which has no shared locks, but refuses to delete an open file
        with suppress(PermissionError):
            path.unlink(missing_ok=True)
        yield not path.exists()
        return
    import fcntl

    with path.open("a+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True
