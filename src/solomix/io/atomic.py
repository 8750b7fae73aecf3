"""Writes that either finish or leave the old file as it was, even through a power cut."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

FLUSHES_AT_ONCE = 16  # a file system commits flushes that overlap in one write to its journal

_batch: ContextVar[dict[Path, Path] | None] = ContextVar("batch", default=None)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write, which is flushed to disk and becomes `path` on success.

    The caller may make it a file or a folder. A folder can replace only a missing or empty one.
    """
    draft = draft_beside(path)
    try:
        yield draft
        if (batch := _batch.get()) is None:
            publish({draft: path})
        else:
            batch[draft] = path
    except BaseException:
        _remove(draft)
        raise


@contextmanager
def published_together() -> Iterator[None]:
    """Files that this thread writes through `atomic_path` inside the block appear, in order, when it ends.

    Use it around a batch of small files, which are much quicker to flush together than one by one.
    """
    batch: dict[Path, Path] = {}
    token = _batch.set(batch)
    try:
        yield
        publish(batch)
    except BaseException:
        for draft in batch:
            _remove(draft)
        raise
    finally:
        _batch.reset(token)


def publish(path_by_draft: Mapping[Path, Path]) -> None:
    """Rename finished files or folders. They are flushed first, or a power cut could leave them empty."""
    _flush_all([each for draft in path_by_draft for each in (draft, *draft.rglob("*"))])
    for draft, path in path_by_draft.items():
        if draft.is_dir() and path.is_dir():
            path.rmdir()  # Windows does not rename onto a folder, even an empty one
        draft.replace(path)
    _flush_all(list({path.parent for path in path_by_draft.values()}))


def draft_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{uuid.uuid4().hex}.draft{path.suffix}")


def remove_drafts(folder: Path, *, at_any_depth: bool = True) -> None:
    """Delete the files that a killed process was writing. The caller holds the folder's lock."""
    for draft in folder.glob(f"{'**/' * at_any_depth}.{'?' * 32}.draft*"):
        if not draft.is_dir():
            draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8")


def _flush_all(paths: list[Path]) -> None:
    if len(paths) == 1:
        _flush(paths[0])
        return
    with ThreadPoolExecutor(FLUSHES_AT_ONCE) as pool:
        for start in range(0, len(paths), 1000):  # so that a huge folder does not queue a task for each file
            list(pool.map(_flush, paths[start : start + 1000]))


def _flush(path: Path) -> None:
    if path.is_symlink() or (os.name == "nt" and path.is_dir()):  # Windows cannot open a folder
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network disks have no such call
            raise
    finally:
        os.close(descriptor)


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft)
    else:
        draft.unlink(missing_ok=True)
