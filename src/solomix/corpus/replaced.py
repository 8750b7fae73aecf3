"""Keep audio that was replaced after `curate` from passing as solo."""

import polars as pl

from solomix.corpus.fingerprints import CLIP_OF_STAMP, has_changed
from solomix.errors import SolomixError
from solomix.io.locations import Location
from solomix.messages import counted, log, some_of


def without_replaced(
    run: Location, clips: pl.DataFrame, segments: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A verdict is about the audio that was scored, and not about whatever now has its path."""
    if not (scores := run / "scores.parquet").is_file():
        return clips, segments
    with scores.open("rb") as file:
        stamps = pl.read_parquet(file, columns=["stamp"]).with_columns(clip_id=CLIP_OF_STAMP)
    is_used = (pl.col("verdict") == "single") | pl.col("clip_id").is_in(segments["clip_id"].implode())
    used = clips.filter(is_used).select("clip_id", "path").join(stamps, "clip_id", maintain_order="left")
    replaced = used.filter(has_changed(used["path"], used["stamp"]))
    if replaced.is_empty():
        return clips, segments
    message = (
        f"The audio of {replaced.height:,} of the run's {counted(used.height, 'usable clip')} has changed "
        f"since {run} was curated: {some_of(replaced['path'].unique(maintain_order=True).to_list())}. "
        f"`solomix curate {run}` scores the new audio."
    )
    if replaced.height == used.height:
        raise SolomixError(message)
    log.warning(f"{message} Until then it is left out.")
    is_kept = ~pl.col("clip_id").is_in(replaced["clip_id"].implode())
    return clips.filter(is_kept), segments.filter(is_kept)
