"""Paths, the cache folder, and the lock that keeps two commands out of one output folder."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import platformdirs

from solomix.errors import SolomixError

# One slash is enough, since Path folds a URL's two. A Windows drive has a single letter.
URL_SCHEME = re.compile(r"((?:[A-Za-z][A-Za-z0-9+.-]+::)*[A-Za-z][A-Za-z0-9+.-]+):(?:[/\\]|$)")

LOCK_FILE = ".lock"
REPORT_FILE = "report.html"


def full_path(path: str | os.PathLike[str]) -> Path:
    """A local path as a user wrote it, made independent of the working folder. Links are kept."""
    if not isinstance(path, str | os.PathLike):
        raise SolomixError(f"A path is needed here, not a {type(path).__name__}. Save it, and give its path.")
    if scheme := URL_SCHEME.match(os.fspath(path)):  # the rest is not quoted, since it may hold a secret
        raise SolomixError(
            f"{scheme[1]}://... is a URL, where a path on this machine is needed. Only sources are read from "
            "URLs, and results go to a disk, not to a URL. Give a local path, and copy the files yourself."
        )
    return Path(os.path.abspath(os.path.expanduser(path)))


class Hold:
    """Keeps a part of the cache from being pruned until this object is freed or its process ends."""

    def __init__(self, folder: Path, root: Path) -> None:
        self._file = None
        with suppress(OSError):  # a read-only cache has no lock to take, and some network disks have none
            self._file = lock_path(folder, root).open("a+b")
            if sys.platform != "win32":
                import fcntl

                fcntl.flock(self._file, fcntl.LOCK_SH)

    def __del__(self) -> None:
        if self._file:
            self._file.close()


_holds: dict[Path, Hold] = {}


def cache_root() -> Path:
    return full_path(os.environ.get("SOLOMIX_CACHE") or platformdirs.user_cache_dir("solomix"))


def cache_folder(name: str) -> Path:
    """A folder for one of `io.cache.KINDS`, or below one. It is not pruned while this process lives."""
    root = cache_root()
    if (kind := root / name.partition("/")[0]) not in _holds:
        _holds[kind] = Hold(kind, root)
    (root / name).mkdir(parents=True, exist_ok=True)
    return root / name


def lock_path(folder: Path, root: Path) -> Path:
    """Outside the folder, so that a process which waits out a pruning still locks the right file."""
    (locks := root / ".locks").mkdir(parents=True, exist_ok=True)
    return locks / "-".join(folder.relative_to(root).parts)


def check_not_a_file(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise SolomixError(f"{folder} is a file, but the output is a folder. Choose another --out.")


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Create `folder` and hold it. The system frees the lock if the process dies."""
    check_not_a_file(folder)
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise SolomixError(
            f"Another solomix command is writing to {folder}. Wait for it, or choose another folder."
        ) from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):  # readers know an output folder by this file, which some systems delete
            (folder / LOCK_FILE).touch()
