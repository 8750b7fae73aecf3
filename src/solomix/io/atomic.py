"""Writes that either finish or leave the old file as it was."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write, which becomes `path` on success.

    The caller may make it a file or a folder. A folder can replace only a missing or empty one.
    """
    draft = draft_beside(path)
    try:
        yield draft
        draft.replace(path)
    except BaseException:
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink(missing_ok=True)
        raise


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
