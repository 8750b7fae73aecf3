"""Group the clips of a table that share sound, by their times in a file and by their signatures."""

import numpy as np
import polars as pl

from solomix.audio import levels
from solomix.audio.decode import DECODER_VERSION, stream_audio
from solomix.corpus.clip_cache import ClipCache, Silent, for_each_clip, report_left_out
from solomix.corpus.copies import find_copies, linked_groups
from solomix.corpus.fingerprints import FILE_PART, MISSING, fingerprinted
from solomix.corpus.signatures import SIGNATURE_RATE_HZ, SIGNATURE_VERSION, Signer
from solomix.io.folders import cache_folder

TOUCHING_S = 0.001  # stretches that overlap by less only meet, and their times were rounded


def sound_groups(clips: pl.DataFrame, workers: int | None = None) -> pl.DataFrame:
    """For each clip: its `group`, and the `problem` if its audio cannot be compared."""
    file = cache_folder("signatures") / f"v{SIGNATURE_VERSION}-{DECODER_VERSION}.sqlite"
    cache, files = ClipCache(file, "signatures", {"signature": pl.Binary}), fingerprinted(clips)
    cache.fill(files, for_each_clip(_clip_signature), "Finding copies", workers)
    found = cache.joined(files)
    pairs = pl.concat([find_copies(found["signature"]).select("row", "other_row"), _overlapping_rows(files)])
    return found.drop("signature").with_columns(group=linked_groups(found.height, pairs))


def usable_rows(groups: pl.DataFrame) -> pl.Series:
    """Which rows of `sound_groups` have sound. The others are named in a warning."""
    report_left_out(groups, cache_folder("signatures"))
    return groups["problem"].is_null()


def _clip_signature(path: str, start_s: float | None, end_s: float | None) -> bytes:
    signer, extremes = Signer(), list[float]()
    for piece in filter(len, stream_audio(path, SIGNATURE_RATE_HZ, start_s, end_s)):
        signer.add(piece)
        extremes += [piece.min(), piece.max()]
    if levels.is_silent(np.array(extremes)):
        raise Silent(path)
    return signer.finish()


def _overlapping_rows(files: pl.DataFrame) -> pl.DataFrame:
    """Pairs that link the stretches which overlap in one file, or in files with the same bytes."""
    stretches = files.select(
        row=pl.int_range(pl.len()),
        file=pl.col("fingerprint").str.extract(FILE_PART),
        start_s=pl.col("start_s").fill_null(0),
        end_s=pl.col("end_s").fill_null(np.inf),
    )
    stretches = stretches.filter(pl.col("file") != MISSING, pl.col("file").is_duplicated()).sort(
        "file", "start_s"
    )
    earlier_end_s = pl.col("end_s").cum_max().shift().over("file")
    pairs = stretches.with_columns(other_row=pl.col("row").shift())
    return pairs.filter(pl.col("start_s") + TOUCHING_S < earlier_end_s).select("row", "other_row")
