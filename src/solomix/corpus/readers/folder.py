"""Folders: audio files, and whichever known corpora, manifests and label files describe them."""

import re
from collections.abc import Iterator
from functools import cache

import polars as pl

from solomix.corpus.readers.annotations import read_label_files
from solomix.corpus.readers.corpora import LAYOUTS, Layout
from solomix.corpus.readers.files import Listing, list_audio, real_paths, real_paths_below
from solomix.corpus.readers.manifest import FOLDER_MANIFEST, read_manifest
from solomix.corpus.readers.names import WITHOUT_SUFFIX, folder_splits, plain_rows
from solomix.corpus.readers.rows import as_clip_table, as_prefix
from solomix.corpus.readers.shards import read_shards
from solomix.errors import SolomixError
from solomix.io.channels import without_channels
from solomix.io.locations import Location, Url
from solomix.io.members import without_place
from solomix.io.remote import StorageError, listings
from solomix.messages import counted, log, some_of

MARKERS = (FOLDER_MANIFEST, *(marker for layout in LAYOUTS for marker in layout.markers))
HUB_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")  # of a Hugging Face audiofolder
MARKER_NAMES = {marker.split("/")[0] for marker in MARKERS}.union(HUB_METADATA)
# How far above a source its corpus's root may be, as for audio/fold1/a.wav.
MAX_LEVELS_UP = 3

PATH = pl.col("path")
FILE = without_channels(PATH)
NAMED = "_solomix_named"


def read_folder(source: Location, keep_absent: bool) -> pl.DataFrame:
    """A row for every clip at or under `source`, with what its nearest metadata says of it."""
    listing = list_audio(source, MARKER_NAMES) if source.is_dir() else Listing([source.as_posix()])
    audio_files = unclaimed = pl.DataFrame({"path": listing.audio_files}, {"path": pl.String})
    root = source if source.is_dir() else source.parent
    # Deepest first, so that a corpus inside another keeps its own files.
    folders = sorted(listing.marked_folders, key=lambda folder: (-folder.as_posix().count("/"), str(folder)))
    described = [(folder, corpus) for folder in folders if (corpus := _listed_clips(folder))]
    if source not in dict(described) and (enclosing := _enclosing_corpus(source)):
        described.append(enclosing)
        root = enclosing[0]

    parts, splits = [], cache(lambda: folder_splits(audio_files, root))
    for folder, (layout, listed) in described:
        is_inside = PATH.str.starts_with(as_prefix(folder))
        files, unclaimed = unclaimed.filter(is_inside), unclaimed.filter(~is_inside)
        if layout:
            parts.append(_match_layout(folder, layout, listed, files, keep_absent))
        else:
            if "split" not in listed.columns:  # as with train/clips.csv beside test/clips.csv
                listed = listed.join(splits(), left_on=FILE, right_on="path", how="left").drop("^path_right$")
            parts.append(_match_manifest(folder, listed, files))
    named = plain_rows(unclaimed, root)
    for listed in _annotated(source, folders, listing, unclaimed):
        parts.append(_completed(listed, named))
        unclaimed = unclaimed.join(listed.select(FILE), "path", "anti")
    if listing.shards and len(in_shards := read_shards(listing.shards, root, listing.audio_files)):
        # A manifest may list a shard's members, and a Parquet file may list loose files.
        for part in parts:
            in_shards = _without_listed(in_shards, part, source)
        parts.append(in_shards)
        unclaimed = unclaimed.join(in_shards, "path", "anti")
    plain = named.join(unclaimed, "path", "semi")
    if names := ", ".join(named["split"].drop_nulls().unique().sort()):
        log.info(f"{root}: the folders named {names} are read as splits, not as labels.")
    parts.append(plain.with_columns(real_paths_below(source)) if listing.is_plain else plain)
    return as_clip_table(pl.concat(parts, how="diagonal_relaxed"), root)


def _annotated(
    source: Location, folders: list[Location], listing: Listing, files: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    """What Hugging Face's metadata, and then label files, say of `files`, which no corpus has claimed."""
    paths, tables = set(files["path"]), []
    inside = [folder / name for folder in folders for name in HUB_METADATA]
    above = [folder / name for folder in source.parents[:MAX_LEVELS_UP] for name in HUB_METADATA]
    for table in inside + above if paths else ():
        if not table.is_file():
            continue
        try:
            tables.append(read_manifest(table))
        except StorageError:
            raise
        except (SolomixError, OSError) as error:
            # The name is a common one, so only a table with Hugging Face's column has to be readable.
            if table in inside and re.search(rb"file_name\b", table.read_bytes()):
                raise
            (log.warning if table in inside else log.debug)(f"{table} is not used. {error}")
            continue
        if table in inside:
            _warn_of_mismatch(table, tables[-1], files)
    for listed in tables:
        if len(
            listed := listed.filter(pl.Series([path in paths for path in listed["path"]], dtype=pl.Boolean))
        ):
            paths.difference_update(listed["path"])
            yield listed
    if marked := read_label_files(listing.text_files, sorted(paths)):
        yield pl.concat(marked, how="diagonal_relaxed").filter(FILE.is_in(paths))


def _warn_of_mismatch(table: Location, listed: pl.DataFrame, files: pl.DataFrame) -> None:
    unlisted = files.filter(PATH.str.starts_with(as_prefix(table.parent))).join(listed, "path", "anti")
    _warn_of_unlisted(unlisted, str(table))
    others = listed.join(files, "path", "anti")["path"].to_list()
    if missing := [path for path, real in zip(others, real_paths(others), strict=True) if real is None]:
        log.warning(f"{table} lists files that are missing, and are left out: {some_of(missing)}.")


def _completed(listed: pl.DataFrame, named: pl.DataFrame) -> pl.DataFrame:
    """Names fill in splits and recordings, and labels too if the table has no labels, captions or times."""
    has_texts = any(listed[name].list.len().sum() for name in ("labels", "captions"))
    if has_texts or "label" in listed.columns or listed["start_s"].count():
        named = named.select("path", "split", "recording")
    rows = listed.join(named, left_on=FILE, right_on="path", how="left", suffix=NAMED)
    both = [name for name in named.columns if name + NAMED in rows.columns]
    return rows.with_columns(pl.coalesce(name, name + NAMED) for name in both).drop(f"^.*{NAMED}$")


def _without_listed(in_shards: pl.DataFrame, listed: pl.DataFrame, source: Location) -> pl.DataFrame:
    """Drop the shard members that a manifest lists, even at an outdated place, so that no id repeats."""
    in_shards = in_shards.join(listed, "path", "anti")
    is_stale = without_place(PATH).is_in(listed.select(without_place(PATH))["path"].implode())
    if stale := in_shards.filter(is_stale)["path"].to_list():
        log.warning(
            f"{source}: a {FOLDER_MANIFEST} lists {counted(len(stale), 'clip')} from shards that have "
            "changed since. Those will count as unreadable. Move it away, and make it again."
        )
    return in_shards.filter(~is_stale)


def layout_at(folder: Location) -> Layout | None:
    return next((layout for layout in LAYOUTS if layout.is_at(folder)), None)


def _listed_clips(folder: Location) -> tuple[Layout | None, pl.DataFrame] | None:
    if (folder / FOLDER_MANIFEST).is_file():
        return None, read_manifest(folder / FOLDER_MANIFEST)
    if layout := layout_at(folder):
        return layout, layout.read(folder).with_columns(path=as_prefix(folder) + pl.col("file")).drop("file")
    return None


def _enclosing_corpus(source: Location) -> tuple[Location, tuple[Layout | None, pl.DataFrame]] | None:
    """The nearest corpus above `source` that lists clips in it, cut down to those."""
    above = source.parents[:MAX_LEVELS_UP]
    if isinstance(source, Url):  # all at once, since each takes a request
        listings.look_up(
            (str(folder / name) for folder in above for name in MARKERS + HUB_METADATA), may_list=False
        )
    for folder in above:
        try:
            layout, listed = _listed_clips(folder) or (None, None)
        except StorageError:
            raise
        except (SolomixError, OSError) as error:
            log.warning(f"The metadata above {source} is not used. {error}")
            continue
        if listed is not None:
            listed = listed.filter(PATH.str.starts_with(as_prefix(source)) | (source.as_posix() == PATH))
            if len(listed):
                return folder, (layout, listed)
    return None


def _match_layout(
    folder: Location, layout: Layout, listed: pl.DataFrame, files: pl.DataFrame, keep_absent: bool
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


def _match_manifest(folder: Location, listed: pl.DataFrame, files: pl.DataFrame) -> pl.DataFrame:
    unlisted = files.join(listed.select(FILE), "path", "anti")
    _warn_of_unlisted(unlisted, str(folder / FOLDER_MANIFEST))
    clips = pl.concat([listed, plain_rows(unlisted, folder)], how="diagonal_relaxed")
    return clips.with_columns(corpus=pl.coalesce(pl.col("^corpus$"), pl.lit(folder.name)))


def _warn_of_unlisted(files: pl.DataFrame, metadata: str) -> None:
    if len(files):
        log.warning(
            f"Some audio files are not in {metadata}, and are read without it: "
            f"{some_of(files['path'].sort().to_list())}."
        )
