"""The mixer that users hold: a corpus in, mixture i out."""

import operator
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import polars as pl

from solomix.audio.rooms import read_response
from solomix.corpus.bank import open_bank
from solomix.corpus.sources import Sources, as_sources, read_sources
from solomix.engine.choose import Engine
from solomix.errors import SolomixError
from solomix.judges.choose import load_judge
from solomix.judges.judge import Judge
from solomix.judges.settings import settings_of
from solomix.messages import log
from solomix.mixing.checks import check_known, check_variety, warn_of_blended_splits, without_ready_mixtures
from solomix.mixing.options import MixOptions, checked_number
from solomix.mixing.pool import Cast, descriptions_of
from solomix.mixing.recipe import Recipe
from solomix.mixing.render import Mixture, render
from solomix.mixing.scene_sampler import SceneSampler

PROBED_BASES = 32
BACKGROUND_PREFIX = "background:"


class Mixer:
    """`mixer[i]` is mixture i of the current epoch: the same in any process, in any order, at any time.

    `options` are the fields of `MixOptions`. Without a `length`, an epoch has a mixture for each base
    clip, and any larger index works too. `clips` keeps it to some rows of `read_clips`.
    """

    def __init__(
        self,
        sources: Sources,
        seconds: float = 10.0,
        seed: int = 0,
        *,
        split: str | None = None,
        length: int | None = None,
        judge: str | Path | Judge = "default",
        background: Sources | None = None,
        workers: int | Engine | None = None,
        clips: pl.DataFrame | None = None,
        **options: Any,
    ) -> None:
        self.options = MixOptions.of(seconds=seconds, seed=seed, **options)
        self.length = None if length is None else checked_number("length", length, int, 1, 10**15)
        self.sources, self.background, self.split = as_sources(sources), as_sources(background), split
        self.epoch_cell: Any = np.zeros(1, np.int64)  # a MixtureDataset moves it to shared memory
        # Faults that need no audio are found before any is decoded.
        clips = read_clips(self.sources, self.background, split) if clips is None else clips
        clips = without_ready_mixtures(clips, self._name)
        warn_of_blended_splits(clips, self._name)
        check_variety(clips, self.options, self._name)
        descriptions = descriptions_of(clips).explode().drop_nulls().unique().sort().to_list()
        answers, self.judge_name = None, None
        if self.options.strategy != "random" and self.options.num_sources[1] > 1:
            judge = load_judge(judge)
            answers, self.judge_name = judge.prepare(descriptions, self.options.seed), judge.name
            check_known(clips, descriptions, answers, self._name)
        settings = settings_of(descriptions) if self.options.same_setting else None
        responses = self._read_responses()

        self.bank, self.clips = open_bank(clips, self.sources, self.options.rate_hz, workers)
        if self.background and not self.clips["is_background"].any():
            raise SolomixError("No clip of the background holds sound. Give one with audible clips.")
        check_variety(self.clips, self.options, self._name)
        cast = Cast(self.clips, descriptions, answers, settings, self.options.allow_same_label)
        self._sampler = SceneSampler(self.bank, cast, self.options, responses)
        self._check_pairs()

    def __len__(self) -> int:
        return self.length or len(self._sampler.bases)

    def __getitem__(self, index: int) -> Mixture:
        index = operator.index(index)
        position = index + len(self) if index < 0 else index
        if position < 0 or (self.length and position >= self.length):
            raise IndexError(f"There is no mixture {index} among {len(self)}.")
        return render(self.recipe(position), self.bank)

    def __iter__(self) -> Iterator[Mixture]:
        return map(self.__getitem__, range(len(self)))

    @property
    def epoch(self) -> int:
        return self.epoch_cell.item()

    def set_epoch(self, epoch: int) -> None:
        self.epoch_cell[0] = checked_number("epoch", epoch, int, 0, 2**63 - 1024)

    def recipe(self, index: int, epoch: int | None = None) -> Recipe:
        """Mixture `index` without its audio."""
        recipe = self._sampler(self.epoch if epoch is None else operator.index(epoch), operator.index(index))
        if recipe is None:
            raise self._no_pairs()
        return recipe

    def render(self, recipe: Recipe | str) -> Mixture:
        """The audio of a recipe, or of its JSON, whose clips are in this mixer's sources."""
        return render(Recipe.from_json(recipe) if isinstance(recipe, str) else recipe, self.bank)

    @property
    def max_stems(self) -> int:
        return self.options.num_sources[1] + bool(self.background)

    def _read_responses(self) -> Sequence[str]:
        folder = self.options.impulse_responses
        paths = read_sources([folder])["path"].to_list() if folder else []
        for path in paths:
            read_response(path, self.options.rate_hz)
        return paths

    def _check_pairs(self) -> None:
        bases, uniform = self._sampler.bases[:PROBED_BASES], Random(0).random
        needs = self.options.num_sources[1], self.options.absent_share > 0
        lonely = [base for base in bases if not self._sampler.members_for(base, *needs, uniform)]
        if len(lonely) == len(bases):
            raise self._no_pairs()
        if lonely:
            log.warning(
                f"About {len(lonely) / len(bases):.0%} of the clips go with too few others to be the base of "
                f"a mixture, such as {self.bank.clip_ids[lonely[0]]}. Other clips take their turns."
            )

    def _no_pairs(self) -> SolomixError:
        setting = " and share a setting" if self.options.same_setting else ""
        return SolomixError(
            f"{self._name} has too few clips that differ in label and in recording{setting}. Add more "
            "kinds of sound, lower --num-sources, or relax --same-setting or --absent-share."
        )

    @property
    def _name(self) -> str:
        return ", ".join(map(str, self.sources))


def read_clips(sources: Sources, background: Sources, split: str | None) -> pl.DataFrame:
    """The clips of both, told apart by `is_background`."""
    clips = read_sources(sources, split).with_columns(is_background=False)
    if not (background := as_sources(background)):
        return clips
    beds = read_sources(background)
    if split and beds["split"].is_not_null().any():
        try:
            beds = read_sources(background, split)
        except SolomixError as error:
            raise SolomixError(f"--split applies to the background too. {error}") from None
    # A file that is in both lists must not be its own background.
    same_file = beds["path"].replace_strict(dict(clips.select("path", "recording").iter_rows()), default=None)
    beds = beds.with_columns(
        clip_id=BACKGROUND_PREFIX + pl.col("clip_id"),
        recording=same_file.fill_null(beds["recording"]),
        is_background=True,
    )
    return pl.concat([clips, beds], how="diagonal_relaxed")
