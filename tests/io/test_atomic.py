"""Nothing gets its final name before it is on the disk."""

import os
from pathlib import Path

import pytest

from solomix.io.atomic import atomic_path, published_together, write_text
from solomix.tables.resumable import resumable_folder


@pytest.fixture
def flushed(monkeypatch):
    """The inodes that were flushed. A rename fails the test unless all that it moves is among them."""
    inodes, replace = [], Path.replace

    def checked_replace(draft, path):
        assert {each.stat().st_ino for each in (draft, *draft.rglob("*"))} <= set(inodes)
        if path.is_dir():
            raise PermissionError("as on Windows")
        inodes.append("renamed")
        return replace(draft, path)

    monkeypatch.setattr(os, "fsync", lambda descriptor: inodes.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(Path, "replace", checked_replace)
    return inodes


def test_a_file_is_flushed_before_its_rename_and_its_folder_after(tmp_path, flushed):
    write_text(tmp_path / "a", "text")
    assert flushed == [(tmp_path / "a").stat().st_ino, "renamed", tmp_path.stat().st_ino]


@pytest.mark.parametrize("drafting", [atomic_path, lambda path: resumable_folder(path, "plan")])
def test_a_folder_replaces_an_empty_one_and_no_other(tmp_path, flushed, drafting):
    def write(text):
        with drafting(tmp_path / "out") as draft:
            (draft / "deep").mkdir(parents=True)
            (draft / "deep/a").write_text(text)

    (tmp_path / "out").mkdir()
    write("first")
    with pytest.raises(OSError, match="not empty"):
        write("second")
    assert (tmp_path / "out/deep/a").read_text() == "first"


def test_a_batch_appears_at_its_end_or_leaves_nothing(tmp_path, flushed):
    with pytest.raises(KeyboardInterrupt), published_together():
        write_text(tmp_path / "a", "a")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
    with published_together():
        for name in "abc":
            write_text(tmp_path / name, name)
        assert not flushed and not (tmp_path / "a").exists()
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == list("abc")
