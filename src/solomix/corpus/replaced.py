"""Keep audio that was replaced after `curate` from passing as solo."""

import polars as pl

from solomix.audio.decode import DECODER_VERSION, file_duration_s
from solomix.corpus.clip_cache import ClipCache, for_each_clip
from solomix.corpus.fingerprints import CLIP_OF_STAMP, fingerprinted, has_changed
from solomix.corpus.readers.rows import FINGERPRINT
from solomix.errors import SolomixError
from solomix.io.folders import cache_folder
from solomix.io.locations import Location
from solomix.messages import counted, log, some_of

FILE_FINGERPRINT = r"^\d+\|"  # a corpus may have its own column of that name
CURATED_FINGERPRINT = "curated_fingerprint"  # in the manifest that `split` makes of a run
SAME_DURATION_S = 0.002


def without_replaced(
    run: Location, clips: pl.DataFrame, segments: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A verdict is about the audio that was scored, and not about whatever now has its path."""
    is_used = (pl.col("verdict") == "single") | pl.col("clip_id").is_in(segments["clip_id"].implode())
    used = clips.filter(is_used)
    if FINGERPRINT in used.columns and used[FINGERPRINT].cast(pl.String).str.contains(FILE_FINGERPRINT).all():
        replaced = used.filter(has_changed(used["path"], used[FINGERPRINT]))
    else:
        replaced = _replaced_by_scores(run / "scores.parquet", used)
    if replaced.is_empty():
        return clips, segments
    message = (
        f"The audio of {replaced.height:,} of the run's {counted(used.height, 'usable clip')} has changed "
        f"since {run} was curated: {some_of(replaced['path'].unique(maintain_order=True).to_list())}. "
        f"`solomix curate SOURCE --out {run}` scores the new audio."
    )
    if replaced.height == used.height:
        raise SolomixError(message)
    log.warning(f"{message} Until then it is left out.")
    is_kept = ~pl.col("clip_id").is_in(replaced["clip_id"].implode())
    return clips.filter(is_kept), segments.filter(is_kept)


def without_changed_rows(rows: pl.DataFrame, column: str, source: str) -> pl.DataFrame:
    """The same for rows that were taken from a run, with their files' fingerprints in `column`."""
    if not {"path", column} <= set(rows.columns):
        return rows
    is_replaced = has_changed(rows["path"], rows[column].cast(pl.String))
    if paths := rows["path"].filter(is_replaced).unique(maintain_order=True).to_list():
        message = (
            f"Audio in {source} has changed since it was curated: {some_of(paths)}. Curate it again and make "
            f"the table anew, or remove its column '{column}'."
        )
        if is_replaced.all():
            raise SolomixError(message)
        log.warning(f"{message} Until then it is left out.")
    return rows.filter(~is_replaced)


def _replaced_by_scores(scores: Location, clips: pl.DataFrame) -> pl.DataFrame:
    """Runs of the first release say only in their scores which audio they are about."""
    if not scores.is_file():
        return clips.clear()
    with scores.open("rb") as file:
        stored = pl.read_parquet(file, columns=["stamp", "scorer", "duration_s"])
    scored = clips.select("clip_id", "path", "start_s", "end_s").join(
        stored.with_columns(clip_id=CLIP_OF_STAMP), "clip_id", maintain_order="left"
    )
    return scored.filter(has_changed(scored["path"], scored["stamp"]) | _was_read_in_part(scored))


def _was_read_in_part(scored: pl.DataFrame) -> pl.Series:
    """Whole files that are now longer or shorter than the first decoder found them, such as joined MP3s."""
    is_by_first_decoder = pl.col("scorer").str.count_matches(".", literal=True) == 1
    is_whole = pl.col("start_s").is_null() & pl.col("end_s").is_null()
    old = scored.filter(is_by_first_decoder, is_whole)
    differing = old["clip_id"]
    if old.height:
        file = cache_folder("fingerprints") / f"v{DECODER_VERSION}-durations.sqlite"
        cache, files = ClipCache(file, "durations", {"duration_s": pl.Float64}), fingerprinted(old)
        cache.fill(files, for_each_clip(_duration_s), "Checking the run's files", workers=1)
        differing = differing.filter(
            (cache.joined(files)["duration_s"] - old["duration_s"]).abs() > SAME_DURATION_S
        )
    return scored["clip_id"].is_in(differing.implode())


def _duration_s(path: str, *_: None) -> float:
    return file_duration_s(path)
