"""Check an output before any work is done."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from solomix.corpus.readers.files import list_audio
from solomix.corpus.readers.shards import read_shards
from solomix.errors import SolomixError
from solomix.io.folders import REPORT_FILE, check_not_a_file, full_path
from solomix.io.locations import Location, locate
from solomix.tables.versioned import TableFormat


def own_folder(out: str | Path, mark: str) -> Path:
    """A folder that is new, or empty but for hidden files, or has the file `mark` that this command left."""
    folder = full_path(out)
    check_not_a_file(folder)
    if not (folder / mark).exists() and any(folder.glob("[!.]*")):
        raise SolomixError(f"{folder} is not empty and is not from this command. Choose another --out.")
    return folder


def new_folder(out: str | Path) -> Path:
    """A place for a folder that is written elsewhere and then moved there."""
    folder = full_path(out).resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SolomixError(f"{folder} exists and is not an empty folder. Choose another --out, or delete it.")
    if folder.is_mount() or folder == Path.cwd():  # neither can be replaced
        raise SolomixError(f"{folder} is a mount point or the current folder. Name a new folder inside it.")
    return folder


def table_file(out: str | Path, suffixes: Sequence[str]) -> Path:
    path = full_path(out)
    if path.suffix.lower() not in suffixes:
        raise SolomixError(f"{path} is to be a table. End its name with {' or '.join(suffixes)}.")
    return path


def new_table_file(out: str | Path, suffixes: Sequence[str]) -> Path:
    if os.path.lexists(path := table_file(out, suffixes)):
        raise SolomixError(f"{path} already exists. Choose another --out, or delete it.")
    return path


def check_replaceable(path: Path, is_ours: bool) -> None:
    if path.exists() and not is_ours:
        raise SolomixError(
            f"{path} is damaged or is not from this command. Move it, or choose another --out."
        )


def check_not_a_source(out: Path, source: Location) -> None:
    if source.resolve() == out.resolve():
        raise SolomixError(f"{out} is both a source and the output. Choose another --out.")


def checked_output(out: str | Path, sources: Sequence[str | Path], tables: Mapping[str, TableFormat]) -> Path:
    """Refuse a folder that is a source, or where writing would replace a file that is not this command's."""
    out, roots = full_path(out), [root.resolve() for root in map(locate, sources) if isinstance(root, Path)]
    for root in roots:
        check_not_a_source(out, root)
    is_ours = {name: table.matches(out / name) for name, table in tables.items()}
    for name in filter(is_ours.get, tables):
        tables[name].settings(out / name)  # refuses a later release's table
    for name, may_replace in (is_ours | {REPORT_FILE: any(is_ours.values())}).items():
        check_replaceable(out / name, may_replace)
    # A source's reader passes over solomix's own folders, so clips in this one would vanish from it.
    is_in_source = out.is_dir() and any(map(out.resolve().is_relative_to, roots))
    if is_in_source and not any(is_ours.values()) and _holds_clips(out):
        raise SolomixError(f"{out} holds some of the source's audio. Choose another --out.")
    return out


def _holds_clips(folder: Path) -> bool:
    listing = list_audio(folder, ())
    return bool(listing.audio_files) or bool(listing.shards and len(read_shards(listing.shards, folder, ())))
