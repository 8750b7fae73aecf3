"""FSD50K (Fonseca et al.)."""

import json
from collections.abc import Callable
from typing import Any

import polars as pl

from solomix.corpus.ontology import SoundClass, find_class, most_specific
from solomix.corpus.readers.layout import Layout, freesound_credit, freesound_recording, read_columns
from solomix.errors import SolomixError
from solomix.io.locations import Location

PRESENT_AND_PREDOMINANT = 1


def _read(root: Location) -> pl.DataFrame:
    truth = root / "FSD50K.ground_truth"
    dev = read_columns(truth / "dev.csv", "fname", "labels", "mids", "split").with_columns(part=pl.lit("dev"))
    test = read_columns(truth / "eval.csv", "fname", "labels", "mids").with_columns(
        split=pl.lit("eval"), part=pl.lit("eval")
    )
    clips = pl.concat([dev, test])
    terms = pl.concat(
        _read_terms(root / f"FSD50K.metadata/{part}_clips_info_FSD50K.json") for part in ("dev", "eval")
    )
    sounds = {mids: _specific_sounds(mids) for mids in clips["mids"].drop_nulls().unique()}
    votes = _read_pp_votes(
        root / "FSD50K.metadata/pp_pnp_ratings_FSD50K.json",
        {fname: sounds[mids] for fname, mids in clips.select("fname", "mids").drop_nulls().iter_rows()},
    )
    spelt_labels = dict(clips.select("mids", pl.col("labels").fill_null("")).iter_rows())
    names = pl.DataFrame(
        [
            (mids, [*(sound.name for sound in found), *_other_labels(spelt_labels[mids], mids)])
            for mids, found in sounds.items()
        ],
        schema={"mids": pl.String, "labels": pl.List(pl.String)},
        orient="row",
    )
    return (
        clips.drop("labels")
        .join(terms, "fname", "left")
        .join(names, "mids", "left")
        .join(votes, "fname", "left")
        .select(
            "labels",
            "split",
            "licence",
            "pp_votes",
            file=pl.format("FSD50K.{}_audio/{}.wav", "part", "fname"),
            recording=freesound_recording(pl.col("fname")),
            credit=freesound_credit(pl.col("fname"), pl.col("uploader")),
        )
    )


def _specific_sounds(mids: str) -> list[SoundClass]:
    # The ground truth repeats every ancestor of a label, and those are not further sounds.
    return most_specific(filter(None, map(find_class, mids.split(","))))


def _other_labels(labels: str, mids: str) -> list[str]:
    """Those outside the ontology, as in an export of another corpus."""
    pairs = zip(labels.split(","), mids.split(","), strict=False)
    return [label.replace("_", " ") for label, mid in pairs if label and not find_class(mid)]


def _read_terms(path: Location) -> pl.DataFrame:
    columns = dict.fromkeys(("licence", "uploader"), pl.String)
    return _read_by_clip(path, columns, lambda _, clip: (clip.get("license"), clip.get("uploader")))


def _read_pp_votes(path: Location, sounds: dict[str, list[SoundClass]]) -> pl.DataFrame:
    """How many raters found a clip's least predominant label predominant. Null if a label is unrated."""

    def votes(fname: str, ratings: dict[str, list[float]]) -> tuple[int | None]:
        own = [ratings.get(sound.id, []) for sound in sounds.get(fname, [])]
        return (min(each.count(PRESENT_AND_PREDOMINANT) for each in own) if own and all(own) else None,)

    return _read_by_clip(path, {"pp_votes": pl.Int64}, votes)


def _read_by_clip(
    path: Location, columns: dict[str, Any], cells: Callable[[str, Any], tuple[Any, ...]]
) -> pl.DataFrame:
    try:
        clips = json.loads(path.read_bytes()) if path.exists() else {}
        rows = [(fname, *cells(fname, clip)) for fname, clip in clips.items()]
    except (OSError, ValueError, AttributeError) as error:
        raise SolomixError(f"{path} cannot be read: {error}. Unpack FSD50K.metadata again.") from None
    return pl.DataFrame(rows, {"fname": pl.String} | columns, orient="row")


FSD50K = Layout("FSD50K", ("FSD50K.ground_truth", "FSD50K.dev_audio", "FSD50K.eval_audio"), _read)
