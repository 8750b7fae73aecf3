"""Read and decode what a mixer draws from. This is all of a mixer's work with tables."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from solomix.corpus.bank import OUT_OF_BAND, Bank, open_bank
from solomix.corpus.sources import Sources, as_sources, read_sources
from solomix.engine.choose import Engine
from solomix.errors import SolomixError
from solomix.judges.choose import load_judge
from solomix.judges.judge import Judge
from solomix.judges.settings import settings_of
from solomix.mixing.channels import Acoustics, acoustics_of
from solomix.mixing.checks import (
    check_known,
    check_size,
    check_variety,
    warn_of_blended_splits,
    without_ready_mixtures,
)
from solomix.mixing.pool import Pool, descriptions_of
from solomix.mixing.recipe import BACKGROUND
from solomix.mixing.scenes.filters import check_groups, group_rows, is_wanted, speakers_of
from solomix.mixing.scenes.spec import Scene


@dataclass
class Corpus:
    """Only `clips` touches Polars, so a forked process can use the rest."""

    sources: list[str | Path]
    background: list[str | Path]
    bank: Bank
    pool: Pool
    acoustics: Acoustics
    judge_name: str | None
    paths: list[str]
    table: "pl.DataFrame | bytes"  # the clips that may be drawn; pickled between processes
    out_of_band: list[dict[str, Any]]  # the bank's other clips

    @property
    def clips(self) -> pl.DataFrame:
        if isinstance(self.table, bytes):
            self.table = pickle.loads(self.table)
        return self.table

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {
            "table": self.table if isinstance(self.table, bytes) else pickle.dumps(self.table)
        }


def load_corpus(
    sources: Sources,
    background: Sources | None,
    split: str | None,
    clips: pl.DataFrame | None,
    scene: Scene,
    judge: str | Path | Judge,
    workers: int | Engine | None,
    is_sampled: bool,
) -> Corpus:
    """`is_sampled` is false where the user's own code chooses the clips."""
    sources = as_sources(sources)
    backgrounds = as_sources(background) or as_sources(scene.background.source if scene.background else None)
    name = ", ".join(map(str, sources))
    # Faults that need no audio are found before any is decoded.
    acoustics = acoustics_of(scene)
    check_size(scene, acoustics.layout.num_channels)
    clips = read_clips(sources, backgrounds, split, scene.keep_multi) if clips is None else clips
    for key, group in zip(scene.named_groups(), scene.events, strict=False):
        clips = _joined(clips, group.source, split, key) if group.source else clips
    clips = without_ready_mixtures(clips, name)
    warn_of_blended_splits(clips, name)
    is_default = is_sampled and scene.is_default
    if is_default:
        check_variety(clips, scene, name)
    check_groups(clips, scene)
    descriptions = descriptions_of(clips).explode().drop_nulls().unique().sort().to_list()
    answers, judge_name = None, None
    if is_sampled and scene.uses_judge:
        judge = load_judge(judge)
        answers, judge_name = judge.prepare(descriptions, scene.seed), judge.name
        check_known(clips.filter(is_wanted(clips, scene)), descriptions, answers, name)
    settings = settings_of(descriptions) if scene.same_setting else None

    # A clip that is too high for the rate is never drawn, but a stored recipe may name it.
    bank, clips = open_bank(clips, scene.rate_hz, workers, keep_out_of_band=True)
    usable = clips.filter(~pl.col(OUT_OF_BAND)).drop(OUT_OF_BAND)
    if backgrounds and not usable["is_background"].any():
        raise SolomixError("No clip of the background holds sound. Give one with audible clips.")
    if is_default:
        check_variety(usable, scene, name)
    speakers = speakers_of(clips) if scene.different_speakers else None
    pool = Pool(clips, descriptions, answers, settings, scene.allow_same_label, speakers)
    pool.rows.update(group_rows(clips, bank, scene))
    paths, out_of_band = clips["path"].to_list(), clips.filter(OUT_OF_BAND).to_dicts()
    return Corpus(sources, backgrounds, bank, pool, acoustics, judge_name, paths, usable, out_of_band)


def read_clips(
    sources: Sources, background: Sources | None, split: str | None, keep_multi: bool = False
) -> pl.DataFrame:
    """The clips of both, told apart by `is_background`."""
    clips = read_sources(sources, split, keep_multi=keep_multi).with_columns(is_background=False)
    return _joined(clips, background, split, BACKGROUND) if (background := as_sources(background)) else clips


def _joined(clips: pl.DataFrame, sources: Sources, split: str | None, key: str) -> pl.DataFrame:
    """`clips` and those of `sources`, whose ids get `key` before them."""
    more = read_sources(sources)
    if split and more["split"].is_not_null().any():
        try:
            more = read_sources(sources, split)
        except SolomixError as error:
            raise SolomixError(f"--split applies to the {key} too. {error}") from None
    # A file that is in both lists must not be mixed with itself.
    same_file = more["path"].replace_strict(dict(clips.select("path", "recording").iter_rows()), default=None)
    more = more.with_columns(
        clip_id=f"{key}:" + pl.col("clip_id"),
        recording=same_file.fill_null(more["recording"]),
        is_background=key == BACKGROUND,
    )
    return pl.concat([clips, more], how="diagonal_relaxed")
