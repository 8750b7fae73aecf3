"""Which rows of the clip table each group of a scene may draw."""

import polars as pl

from solomix.corpus.bank import OUT_OF_BAND, Bank
from solomix.errors import SolomixError
from solomix.messages import did_you_mean, some_of
from solomix.mixing.recipe import BACKGROUND
from solomix.mixing.scenes.spec import Scene, Sounds

LIBRISPEECH_NAME = r"(?:^|[/\\])(\d+)-\d+-\d+\.\w+$"  # speaker-chapter-utterance


def check_groups(clips: pl.DataFrame, scene: Scene) -> None:
    """The faults that show before any audio is decoded."""
    if scene.background and not clips["is_background"].any():
        is_needed = not any(group.count.low for group in scene.events)
        if scene.background.otherwise == "error" or (scene.background.otherwise == "none" and is_needed):
            raise SolomixError(
                "The scene's background has no clips. Give --background, or set background.source."
            )
    for key, sounds in scene.named_groups().items():
        own = clips.filter(_is_own(clips, key, scene))
        known = own.select(_labels().explode().drop_nulls().unique().sort()).to_series().to_list()
        if own.height and (unknown := [label for label in sounds.labels if _plain(label) not in known]):
            raise SolomixError(
                f"{key}.labels names {unknown[0]!r}, which no clip has."
                + (did_you_mean(unknown[0], known) or f" There are: {some_of(known) or 'no labels'}.")
            )
        if own.height and not _matches(own, key, sounds).fill_null(True).any():
            raise _no_match(key)


def is_wanted(clips: pl.DataFrame, scene: Scene) -> pl.Series:
    """Whether any group of events may draw each clip, as far as is known before decoding."""
    wanted = pl.repeat(not scene.events, clips.height, eager=True)
    for key, group in zip(scene.named_groups(), scene.events, strict=False):
        wanted |= _is_own(clips, key, scene) & _matches(clips, key, group).fill_null(True)
    return wanted


def group_rows(clips: pl.DataFrame, bank: Bank, scene: Scene) -> dict[str, list[int]]:
    """`clips` has a row for each of the bank's."""
    durations_s = pl.Series(bank.num_blocks) * bank.block_samples / bank.rate_hz
    clips, rows = clips.with_columns(sounding_s=durations_s), {}
    for key, sounds in scene.named_groups().items():
        is_own = _is_own(clips, key, scene)
        is_drawn = is_own & ~clips[OUT_OF_BAND] & _matches(clips, key, sounds).fill_null(False)
        if not is_drawn.any() and (is_own.any() or key != BACKGROUND):
            raise _no_match(key)
        if key == BACKGROUND and is_drawn.any() and not clips["is_background"].any():
            # Of clips that are not meant as backgrounds, the longer ones need the least looping.
            is_drawn &= durations_s >= min(scene.seconds, durations_s.filter(is_drawn).median())  # type: ignore[type-var]
        rows[key] = is_drawn.arg_true().to_list()
    return rows


def speakers_of(clips: pl.DataFrame) -> pl.Series:
    """The `speaker` column, or else the speaker in a LibriSpeech name, the label, or the recording."""
    given = [pl.col(name).cast(pl.String) for name in ("speaker", "speaker_id") if name in clips.columns]
    # One label for all, such as "speech", names no speaker.
    label = ["label"] if clips.filter(~pl.col("is_background"))["label"].drop_nulls().n_unique() > 1 else []
    speaker = pl.coalesce(*given, pl.col("path").str.extract(LIBRISPEECH_NAME), *label, "recording")
    return clips.select(pl.when("is_background").then("clip_id").otherwise(speaker)).to_series()


def _is_own(clips: pl.DataFrame, key: str, scene: Scene) -> pl.Series:
    """Whether each clip is from the source that the group draws on."""
    groups = scene.named_groups()
    if key == BACKGROUND and scene.background:
        if clips["is_background"].any() or scene.background.otherwise != "sources":
            return clips["is_background"]
    elif groups[key].source:
        return clips["clip_id"].str.starts_with(f"{key}:")
    return ~clips["is_background"] & ~clips["clip_id"].str.contains(r"^events\[\d+\]:")


def _matches(clips: pl.DataFrame, key: str, sounds: Sounds) -> pl.Series:
    """Null where the condition needs a value that is missing."""
    if "sounding_s" not in clips.columns:
        clips = clips.with_columns(sounding_s=pl.lit(None, pl.Float64))
    wanted = list(map(_plain, sounds.labels))
    has_label = _labels().list.eval(pl.element().is_in(wanted)).list.any() if wanted else pl.lit(True)
    try:
        meets = clips.with_columns(meets=pl.sql_expr(sounds.where) if sounds.where else pl.lit(True))["meets"]
    except pl.exceptions.PolarsError as error:
        raise SolomixError(
            f"{key}.where is no valid condition: {str(error).splitlines()[0]}. Write it as in SQL, with text "
            f"in single quotes. The columns are: {', '.join(clips.columns)}."
        ) from None
    if meets.dtype != pl.Boolean:
        raise SolomixError(f"{key}.where must be true or false for each clip. Write it like: sounding_s > 2.")
    return clips.with_columns(has_label=has_label)["has_label"] & meets


def _labels() -> pl.Expr:
    labels = pl.concat_list("label", pl.col("labels").fill_null([]))
    return labels.list.eval(pl.element().str.to_lowercase().str.replace_all("_", " ").str.strip_chars())


def _plain(label: str) -> str:
    return label.lower().replace("_", " ").strip()


def _no_match(key: str) -> SolomixError:
    return SolomixError(f"No audible clip meets the labels and the where of {key}. Widen them, or add clips.")
