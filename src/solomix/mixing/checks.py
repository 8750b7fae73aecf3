"""Say at once, and with the ways out, when a corpus cannot be mixed as asked."""

import polars as pl

from solomix.corpus.splits import HELD_OUT_SPLITS
from solomix.errors import SolomixError
from solomix.judges.judge import Answers
from solomix.judges.levels import LevelAnswers
from solomix.messages import clips_and_segments, counted, log, noun
from solomix.mixing.options import MixOptions
from solomix.mixing.pool import descriptions_of
from solomix.mixing.scenes.spec import Scene

MAX_MIXTURE_GB = 16


def check_size(scene: Scene, num_channels: int) -> None:
    rows = 1 + (scene.most_events + 1) * (1 + len(scene.targets))
    if (size_gb := rows * num_channels * scene.num_samples * 4 / 1e9) > MAX_MIXTURE_GB:
        raise SolomixError(
            f"One mixture with its stems could take {size_gb:,.0f} GB, and the most is {MAX_MIXTURE_GB}. "
            "Lower seconds, rate_hz, the number of sounds or the number of channels."
        )


def warn_of_blended_splits(clips: pl.DataFrame, source: str) -> None:
    names = clips["split"].drop_nulls().unique().sort().to_list()
    if {name in HELD_OUT_SPLITS for name in names} == {True, False}:
        log.warning(f"{source}: the splits {', '.join(names)} are mixed together. Choose one with --split.")


def without_ready_mixtures(clips: pl.DataFrame, source: str) -> pl.DataFrame:
    """FUSS lists each mixture beside its sources, and a mixture is no stem."""
    if "role" not in clips.columns:
        return clips
    kept = clips.filter(pl.col("role").cast(pl.String).ne_missing("mixture"))
    if left_out := clips.height - kept.height:
        ready = counted(left_out, "clip")
        log.warning(f"{source}: {ready} whose role is 'mixture' {noun(left_out, 'is', 'are')} left out.")
    return kept


def check_variety(clips: pl.DataFrame, options: MixOptions, source: str) -> None:
    needed, events = options.num_sources[1], clips.filter(~pl.col("is_background"))
    if (recordings := events["recording"].n_unique()) < needed:
        raise SolomixError(
            f"{source} has sound from {counted(recordings, 'recording')}, and a mixture needs {needed} "
            "different ones. Add recordings, or lower --num-sources."
        )
    labels = events["label"].drop_nulls().str.to_lowercase().unique().sort().to_list()
    if len(labels) + events["label"].null_count() < needed and not options.allow_same_label:
        raise SolomixError(
            f"{source} has sound of {counted(len(labels), 'class', 'classes')} ({', '.join(labels)}), and a "
            f"mixture needs {needed} different ones. Add classes, lower --num-sources, or pass "
            "--allow-same-label."
        )
    if options.absent_share and not descriptions_of(events).list.len().sum():
        raise SolomixError(f"{source} has no labels or captions to query. Add them, or drop --absent-share.")


def check_known(clips: pl.DataFrame, descriptions: list[str], answers: Answers, source: str) -> None:
    """Mixing is not distance-aware unless the judge understands most of the labels."""
    texts = descriptions_of(events := clips.filter(~pl.col("is_background")))
    known = pl.Series(descriptions, dtype=pl.String).filter(pl.Series(answers.known, dtype=pl.Boolean))
    is_described = texts.list.len() > 0
    unknown = texts.filter(is_described & ~texts.list.eval(pl.element().is_in(known.implode())).list.any())
    if not is_described.any():
        log.warning(
            f"{source} has no labels or captions, so levels are random and there are no queries. For levels "
            "by distance, name each sub-folder after its sound, or give labels in a manifest."
        )
        return
    examples = ", ".join(map(repr, unknown.list.first().unique(maintain_order=True).head(3)))
    labels = f"the {noun(len(unknown), 'label')} of {counted(len(unknown), 'clip')}, such as {examples}"
    # A distance takes two known sounds, however many clips one of them has.
    if 2 * len(unknown) >= is_described.sum() or (len(unknown) and len(known) < 2):
        raise SolomixError(
            f"{source}: the judge cannot tell a sound's distance from {labels}. "
            "Name each sub-folder after its sound, give labels or captions in a manifest, give your own "
            "table with --judge, or use --strategy random."
        )
    if len(unknown):
        log.warning(f"The judge does not know {labels}. Such clips get random levels.")
    if isinstance(answers, LevelAnswers) and len(set(answers.level_db[answers.known])) == 1 < len(known):
        log.warning(
            f"The judge gives one level to every label, such as {known[0]!r} and {known[1]!r}, so levels do "
            "not depend on the sounds. If those do not name sounds, give labels in a manifest."
        )
    if count := (unlabelled := events.filter(~is_described)).height:
        sounds = clips_and_segments(count, unlabelled["start_s"].count())
        log.warning(
            f"{sounds} {noun(count, 'has', 'have')} no label. Such sounds are mixed in at random levels, "
            "but are never the target."
        )
