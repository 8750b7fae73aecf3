"""A table given as a source: find which tool wrote it, and where its audio is."""

import os
from itertools import product
from pathlib import Path

import polars as pl

from solomix.corpus.readers.annotations import is_label_file, read_label_file
from solomix.corpus.readers.corpora import LAYOUTS
from solomix.corpus.readers.files import is_audio_name, list_audio, real_paths
from solomix.corpus.readers.frames import SAVED_CLIPS
from solomix.corpus.readers.lhotse import is_lhotse, read_lhotse
from solomix.corpus.readers.manifest import absolute_paths, manifest_rows, parse_manifest
from solomix.corpus.readers.rows import as_clip_table, as_prefix, common_folder
from solomix.errors import SolomixError
from solomix.io.locations import Location, locate
from solomix.io.members import is_parquet
from solomix.messages import log
from solomix.tables.user_tables import unzipped

NOT_RELATIVE = r"^\s*($|[/~]|[\w+.-]+:[/\\])"  # blank, absolute, or a URL


def read_listed(path: Location) -> pl.DataFrame:
    if is_parquet(path.name) and SAVED_CLIPS.matches(path):
        return SAVED_CLIPS.read(path)
    _check_not_part_of_a_corpus(path)
    content = unzipped(path.read_bytes(), str(path))
    if is_label_file(content):
        return as_clip_table(read_label_file(path, content, _audio_beside(path)), path.parent)
    if is_lhotse(content):
        rows = read_lhotse(path, content)
        rows = manifest_rows(rows, path, _audio_folder(rows["path"], path))
        return as_clip_table(rows, common_folder(rows["path"]))
    rows = parse_manifest(path, content)
    folder = _audio_folder(rows["path"], path)
    return as_clip_table(manifest_rows(rows, path, folder), folder)


def _check_not_part_of_a_corpus(path: Location) -> None:
    roots: list[Location] = [*path.parents[:2]]
    for root, layout in product(roots, LAYOUTS):
        is_part = any(as_prefix(path).startswith(as_prefix(root / marker)) for marker in layout.markers)
        if is_part and layout.is_at(root):
            raise SolomixError(
                f"{path} is part of {layout.name}. Give the folder {root}, and a --split if needed."
            )


def _audio_beside(path: Location) -> list[str]:
    folder = as_prefix(path.parent)
    if isinstance(path, Path):
        return [folder + name for name in os.listdir(folder) if is_audio_name(name) and name[0] != "."]
    return [file for file in list_audio(path.parent, ()).audio_files if "/" not in file.removeprefix(folder)]


def _audio_folder(paths: pl.Series, manifest: Location) -> Location:
    """Relative paths start from the manifest's folder, unless the files are only elsewhere."""
    names = paths.unique(maintain_order=True) if paths.dtype == pl.String else pl.Series(dtype=pl.String)
    if (names := names.filter(~names.str.contains(NOT_RELATIVE))).is_empty():
        return manifest.parent
    # DCASE's metadata/train/weak.tsv lists the files of audio/train/weak/.
    stem = manifest.name.partition(".")[0]
    mirrored = locate("/audio/".join(as_prefix(manifest.parent).rsplit("/metadata/", 1)))
    near = [manifest.parent, mirrored / stem, mirrored, manifest.parent / stem, manifest.parent / "audio"]
    # NeMo's and Lhotse's paths start from where their recipe was run.
    folders = [*near, *manifest.parent.parents[:2], *[Path.cwd()] * isinstance(manifest, Path)]

    def holds_any(folder: Location) -> bool:  # the first file nearly always answers
        return any(any(real_paths(absolute_paths(some, manifest, folder))) for some in (names[:1], names))

    if (found := next(filter(holds_any, dict.fromkeys(folders)), manifest.parent)) != manifest.parent:
        log.warning(f"{manifest} names no file in its own folder, so its paths are taken from {found}.")
    return found
