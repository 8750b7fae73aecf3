"""Read any mix of folders, known corpora, manifests, shards and runs, here or remote, into one clip table."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import polars as pl

from solomix.corpus.readers.files import (
    COMPRESSED_SUFFIXES,
    REAL_PATH,
    check_exists,
    check_not_refused,
    expanded,
    is_audio_name,
    is_pattern,
    is_shard_name,
    real_paths,
)
from solomix.corpus.readers.folder import read_folder
from solomix.corpus.readers.frames import is_frame, read_frame, saved_frame
from solomix.corpus.readers.listed import read_listed
from solomix.corpus.readers.names import labelled_by_source
from solomix.corpus.readers.parquet import holds_audio
from solomix.corpus.readers.results import read_mixture_set, read_run
from solomix.corpus.readers.rows import OWN_RECORDING, as_clip_table
from solomix.corpus.readers.shards import read_shards
from solomix.corpus.replaced import CURATED_FINGERPRINT, without_changed_rows
from solomix.corpus.splits import warn_of_leaky_split
from solomix.corpus.table import MIXTURES, MIXTURES_FILE, RUN_CLIPS, RUN_CLIPS_FILE
from solomix.errors import SolomixError
from solomix.io.channels import without_channels
from solomix.io.locations import Location, is_url, locate
from solomix.io.members import is_parquet
from solomix.io.remote import listings
from solomix.messages import counted, log, some_of
from solomix.tables.user_tables import TABLE_SUFFIXES, table_suffix
from solomix.tables.versioned import TableFormat

# A Run and a MixtureSet are PathLike: each stands for its folder. A pandas table serves as a Polars one.
Source = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame
Sources = Source | Iterable[Source]
Kind = Literal["audio", "run", "mixture set", "shards", "table"]  # "audio" is a file or a folder
REAL_FILE = without_channels(pl.col(REAL_PATH))
RESULTS: dict[Kind, tuple[str, TableFormat]] = {
    "run": (RUN_CLIPS_FILE, RUN_CLIPS),
    "mixture set": (MIXTURES_FILE, MIXTURES),
}


def as_sources(sources: Sources | None) -> list[str | Path]:
    """Each source as a path or a URL, which can be stored in settings and sent to a worker."""
    return [as_source(source) for source in _listed(sources)]


def as_source(source: Any) -> str | Path:
    if is_frame(source):
        return saved_frame(source)
    if isinstance(source, os.PathLike):
        return Path(source)
    if not (isinstance(source, str) or is_url(source)):
        raise SolomixError(
            f"A source cannot be of the type {type(source).__name__}. Give a path, a URL, a Run, a "
            "MixtureSet, or a Polars or pandas table with a 'path' column."
        )
    return str(source)


def _listed(sources: Any) -> list[Any]:
    is_one = isinstance(sources, str | os.PathLike) or is_frame(sources) or not isinstance(sources, Iterable)
    return [] if sources is None else [sources] if is_one else list(sources)


def read_sources(
    sources: Sources, split: str | None = None, *, keep_absent: bool = False, keep_multi: bool = False
) -> pl.DataFrame:
    """The clips of `sources`: source by source, each sorted by `clip_id`.

    `keep_absent` also gives the clips that a corpus lists but whose audio is not there, so that
    metadata alone is enough to compare two corpora. `keep_multi` also gives a run's multi-source clips.
    """
    if not (sources := _listed(sources)):
        raise SolomixError("No source was given. Name a folder of audio, a corpus, a manifest or a run.")
    listings.forget()
    tables: list[pl.DataFrame] = []
    for source in sources:
        name, clips = _named_clips(source, keep_absent, keep_multi)
        clips = without_changed_rows(clips, CURATED_FINGERPRINT, name)
        clips = _locate_files(clips.sort("clip_id", maintain_order=True), name, keep_absent)
        tables.append(_with_distinct_ids(clips, tables) if tables else clips)
    try:
        clips = pl.concat(tables, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise SolomixError(
            f"Two sources have an extra column of one name but of different types: {error}. Rename one."
        ) from None
    clips = labelled_by_source(clips) if len(sources) > 1 else clips
    clips = _one_recording_a_file(clips) if clips.select(REAL_FILE.is_duplicated().any()).item() else clips
    return _without_repeats(clips if split is None else _select_split(clips, split.lower())).drop(REAL_PATH)


def _named_clips(source: Source, keep_absent: bool, keep_multi: bool) -> tuple[str, pl.DataFrame]:
    if is_frame(source):
        return "the table", read_frame(source)
    if (source := as_source(source)) == "":
        raise SolomixError("A source is an empty string. For the current folder, write '.'.")
    try:
        return str(path := locate(source)), _read_source(path, keep_absent, keep_multi)
    except OSError as error:
        raise SolomixError(f"{error.filename} cannot be read: {error.strerror}. Check the path.") from None


def kind_of(path: Location) -> Kind:
    """What a source is. One that does not exist, or that cannot be a source, is an error."""
    if any("\ud800" <= character <= "\udfff" for character in str(path)):
        raise SolomixError(f"The name {os.fsencode(str(path))!r} is not UTF-8. Rename it.")
    if is_pattern(path):
        return "shards"
    check_exists(path)
    is_folder = path.is_dir()
    for kind, (name, table) in RESULTS.items():
        if table.matches(path / name) if is_folder else (path.name == name and table.matches(path)):
            return kind
        if is_folder and (path / name).is_file():
            holds_audio(str(path / name))  # raises if it is damaged, or its stems would pass for plain clips
    if is_folder or is_audio_name(path.name):
        return "audio"
    if path.name.lower().endswith(COMPRESSED_SUFFIXES):
        raise SolomixError(f"{path} is not compressed with gzip. Decompress it, and give the .tar file.")
    if is_shard_name(path.name) and (not is_parquet(path.name) or holds_audio(str(path))):
        return "shards"
    if table_suffix(path.name) not in TABLE_SUFFIXES:
        raise SolomixError(
            f"{path} is not named like audio, a .tar file or a manifest ({', '.join(TABLE_SUFFIXES)}). "
            "Save a workbook's sheet as 'CSV UTF-8'. Unpack another kind of archive, and give the folder."
        )
    return "table"


def _read_source(path: Location, keep_absent: bool, keep_multi: bool) -> pl.DataFrame:
    match kind_of(path):
        case "audio":
            return read_folder(path, keep_absent)
        case "run":
            return read_run(path if path.is_dir() else path.parent, keep_multi)
        case "mixture set":
            return read_mixture_set(path if path.is_dir() else path.parent)
        case "shards":
            root, shards = expanded(path) if is_pattern(path) else (path.parent, [path.as_posix()])
            return as_clip_table(read_shards(shards, root), root)
        case "table":
            return read_listed(path)


def _locate_files(clips: pl.DataFrame, source: str, keep_absent: bool) -> pl.DataFrame:
    if clips.is_empty():
        raise SolomixError(
            f"No audio files were found in {source}. Check the path and any warning above, and unpack "
            "archives other than .tar files."
        )
    located = clips.get_column(REAL_PATH, default=pl.repeat(None, len(clips), dtype=pl.String, eager=True))
    unknown = located.is_null().arg_true()
    found = pl.Series(real_paths(clips["path"].gather(unknown).to_list()), dtype=pl.String)
    located = located.scatter(unknown, found).alias(REAL_PATH)
    missing = clips["path"].filter(located.is_null()).to_list()
    if len(missing) == len(clips) and not keep_absent:
        check_not_refused(missing[0])
        raise SolomixError(
            f"None of the files that {source} names exists: {some_of(missing)}. A manifest's relative paths "
            "start from its own folder. If a run's audio has moved, curate it again."
        )
    if missing and not keep_absent:
        log.warning(
            f"{source}: the audio of {len(missing):,} of {counted(len(clips), 'clip')} is missing, and will "
            f"count as unreadable: {some_of(missing)}."
        )
    return clips.with_columns(located.fill_null(clips["path"]))


def _with_distinct_ids(clips: pl.DataFrame, earlier: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Put the source's position before its ids. Unlike a folder's name or contents, it survives changes."""
    position = len(earlier) + 1
    # A run that was made from several sources already has such prefixes.
    while any(table["clip_id"].str.starts_with(f"{position}:").any() for table in earlier):
        position += 1
    return clips.with_columns(
        clip_id=f"{position}:" + pl.col("clip_id"),
        recording=pl.col("recording").str.replace(f"^{OWN_RECORDING}", f"{OWN_RECORDING}{position}:"),
    )


def _one_recording_a_file(clips: pl.DataFrame) -> pl.DataFrame:
    """Give all the clips of one file the same `recording`: a known origin, if any of them has one."""
    is_own = pl.col("recording").str.starts_with(OWN_RECORDING)
    best = pl.col("recording").get(is_own.arg_min()).over(REAL_FILE)
    return clips.with_columns(recording=pl.when(is_own).then(best).otherwise("recording"))


def _select_split(clips: pl.DataFrame, split: str) -> pl.DataFrame:
    names = clips["split"].drop_nulls().unique().sort().to_list()
    corpora = ", ".join(clips["corpus"].unique(maintain_order=True))
    if split not in names:
        fix = f"Choose one of: {', '.join(names)}." if names else "It has no splits, so leave out --split."
        raise SolomixError(f"There is no split '{split}' among the clips found in {corpora}. {fix}")
    selected = clips.filter(pl.col("split") == split)
    unmatched = clips.filter(
        pl.col("split").is_null() | ~pl.col("corpus").is_in(selected["corpus"].implode())
    )
    for corpus, count in unmatched.group_by("corpus", maintain_order=True).len().iter_rows():
        log.warning(f"{corpus}: {count:,} of the clips have no split '{split}' to be in, and are left out.")
    warn_of_leaky_split(clips, split)
    return selected


def _without_repeats(clips: pl.DataFrame) -> pl.DataFrame:
    """Keep one row for a file reached twice: the first that is not through a link, or else the first."""
    if not clips[REAL_PATH].is_duplicated().any():
        return clips
    clip = (REAL_PATH, "start_s", "end_s")
    is_kept = pl.int_range(pl.len()).over(clip) == (pl.col("path") != pl.col(REAL_PATH)).arg_min().over(clip)
    if repeats := clips.filter(~is_kept)["path"].to_list():
        log.warning(f"Some files were reached twice, and are read once: {some_of(repeats)}.")
    return clips.filter(is_kept)
