"""Folders: plain audio files, and whichever known corpora and clips.csv manifests describe them."""

from pathlib import Path

import polars as pl

from solomix.corpus.readers.clotho import CLOTHO
from solomix.corpus.readers.esc50 import ESC50
from solomix.corpus.readers.files import Listing, list_audio, some_of
from solomix.corpus.readers.fsd50k import FSD50K
from solomix.corpus.readers.fuss import FUSS
from solomix.corpus.readers.layout import Layout, freesound_recording
from solomix.corpus.readers.manifest import FOLDER_MANIFEST, read_manifest
from solomix.corpus.readers.rows import as_clip_table, as_prefix
from solomix.corpus.readers.split_folders import with_folder_splits
from solomix.corpus.readers.tau import TAU
from solomix.corpus.readers.urbansound8k import URBANSOUND8K
from solomix.engine.progress import log
from solomix.errors import SolomixError

LAYOUTS = (FSD50K, CLOTHO, ESC50, URBANSOUND8K, TAU, FUSS)
MARKER_NAMES = {FOLDER_MANIFEST, *(marker.split("/")[0] for layout in LAYOUTS for marker in layout.markers)}
# How far above a source its corpus's root may be, as for audio/fold1/a.wav.
MAX_LEVELS_UP = 3

PATH = pl.col("path")
WITHOUT_SUFFIX = PATH.str.replace(r"\.[^./]*$", "")


def read_folder(source: Path, keep_absent: bool) -> pl.DataFrame:
    """A row for every audio file at or under `source`, with what its nearest metadata says of it."""
    listing = list_audio(source, MARKER_NAMES) if source.is_dir() else Listing([source.as_posix()])
    unclaimed = pl.DataFrame({"path": listing.audio_files}, {"path": pl.String})
    root = source if source.is_dir() else source.parent
    # Deepest first, so that a corpus inside another keeps its own files.
    folders = sorted(listing.marked_folders, key=lambda folder: (-len(folder.parts), folder))
    described = [(folder, corpus) for folder in folders if (corpus := _listed_clips(folder))]
    if source not in dict(described) and (enclosing := _enclosing_corpus(source)):
        described.append(enclosing)
        root = enclosing[0]

    parts = []
    for folder, (layout, listed) in described:
        is_inside = PATH.str.starts_with(as_prefix(folder))
        files, unclaimed = unclaimed.filter(is_inside), unclaimed.filter(~is_inside)
        if layout:
            parts.append(_match_layout(folder, layout, listed, files, keep_absent))
        else:
            parts.append(_match_manifest(folder, listed, files))
    parts.append(_plain_rows(unclaimed, root))
    return as_clip_table(pl.concat(parts, how="diagonal_relaxed"), root)


def layout_at(folder: Path) -> Layout | None:
    return next((layout for layout in LAYOUTS if layout.is_at(folder)), None)


def _listed_clips(folder: Path) -> tuple[Layout | None, pl.DataFrame] | None:
    if (folder / FOLDER_MANIFEST).is_file():
        return None, read_manifest(folder / FOLDER_MANIFEST)
    if layout := layout_at(folder):
        return layout, layout.read(folder).with_columns(path=as_prefix(folder) + pl.col("file")).drop("file")
    return None


def _enclosing_corpus(source: Path) -> tuple[Path, tuple[Layout | None, pl.DataFrame]] | None:
    """The nearest corpus above `source` that lists clips in it, cut down to those."""
    for folder in source.parents[:MAX_LEVELS_UP]:
        try:
            layout, listed = _listed_clips(folder) or (None, None)
        except (SolomixError, OSError) as error:
            log.warning(f"The metadata above {source} is not used. {error}")
            continue
        if listed is not None:
            listed = listed.filter(PATH.str.starts_with(as_prefix(source)) | (source.as_posix() == PATH))
            if len(listed):
                return folder, (layout, listed)
    return None


def _match_layout(
    folder: Path, layout: Layout, listed: pl.DataFrame, files: pl.DataFrame, keep_absent: bool
) -> pl.DataFrame:
    # Suffixes are ignored, because people convert a corpus to FLAC and keep its metadata.
    listed = listed.with_columns(stem=WITHOUT_SUFFIX).drop_nulls("stem")
    files = files.with_columns(stem=WITHOUT_SUFFIX)
    absent = listed.join(files, "stem", "anti")
    _warn_of_unlisted(files.join(listed, "stem", "anti"), f"the {layout.name} metadata in {folder}")
    clips = files.join(listed.drop("path"), "stem", "left")
    if keep_absent:
        clips = pl.concat([clips, absent], how="diagonal")
    elif len(absent):
        log.warning(
            f"{layout.name} in {folder} is a partial download: the audio of {len(absent):,} of its "
            f"{len(listed):,} clips is missing, such as '{absent['path'].min()!s}'."
        )
    return clips.drop("stem").with_columns(corpus=pl.lit(layout.name))


def _match_manifest(folder: Path, listed: pl.DataFrame, files: pl.DataFrame) -> pl.DataFrame:
    unlisted = files.join(listed, "path", "anti")
    _warn_of_unlisted(unlisted, str(folder / FOLDER_MANIFEST))
    clips = pl.concat([listed, _plain_rows(unlisted, folder)], how="diagonal_relaxed")
    return clips.with_columns(corpus=pl.coalesce(pl.col("^corpus$"), pl.lit(folder.name)))


def _warn_of_unlisted(files: pl.DataFrame, metadata: str) -> None:
    if len(files):
        log.warning(
            f"Some audio files are not in {metadata}, and are read without it: "
            f"{some_of(files['path'].sort().to_list())}."
        )


def _plain_rows(files: pl.DataFrame, root: Path) -> pl.DataFrame:
    name = WITHOUT_SUFFIX.str.split("/").list.last()
    return with_folder_splits(files, root).select(
        "path",
        "split",
        label=pl.coalesce("folder_label", name),
        # Freesound names its downloads ID__USER__TITLE.
        recording=freesound_recording(name.str.extract(r"^(\d+)__.+__.")),
    )
