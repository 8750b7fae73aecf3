"""Check an output folder before any work is done."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from solomix.corpus.readers.files import list_audio
from solomix.corpus.readers.packs import read_packs
from solomix.errors import SolomixError
from solomix.store.folders import full_path
from solomix.store.locations import locate
from solomix.store.tables import TableFormat
from solomix.web import REPORT_FILE


def output_path(out: str | Path) -> Path:
    if re.match(r"[A-Za-z][A-Za-z0-9]+:/", str(out)):  # Path has folded a URL's two slashes into one
        raise SolomixError("Results are written to a disk, not to a URL. Give a local --out, then copy it.")
    return full_path(out)


def checked_output(out: str | Path, sources: Sequence[str | Path], tables: Mapping[str, TableFormat]) -> Path:
    """Refuse a folder that is a source, or where writing would replace a file that is not this command's."""
    out, roots = output_path(out), [root.resolve() for root in map(locate, sources) if isinstance(root, Path)]
    if out.resolve() in roots:
        raise SolomixError(f"{out} is both a source and the output. Choose another --out.")
    is_ours = {name: table.matches(out / name) for name, table in tables.items()}
    for name in filter(is_ours.get, tables):
        tables[name].settings(out / name)  # refuses a later release's table
    for name, may_replace in (is_ours | {REPORT_FILE: any(is_ours.values())}).items():
        if (out / name).exists() and not may_replace:
            raise SolomixError(
                f"{out / name} is damaged or is not from this command. Move it, or choose another --out."
            )
    # A source's reader passes over solomix's own folders, so clips in this one would vanish from it.
    is_in_source = out.is_dir() and any(map(out.resolve().is_relative_to, roots))
    if is_in_source and not any(is_ours.values()) and _holds_clips(out):
        raise SolomixError(f"{out} holds some of the source's audio. Choose another --out.")
    return out


def _holds_clips(folder: Path) -> bool:
    listing = list_audio(folder, ())
    return bool(listing.audio_files) or bool(listing.packs and len(read_packs(listing.packs, folder, ())))
