"""The mixer that users hold: a corpus in, mixture i out."""

import operator
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from solomix.audio.decode import file_duration_s
from solomix.audio.effects import Effect
from solomix.audio.rooms import MeasuredRoom
from solomix.audio.space.layouts import Sofa
from solomix.audio.space.position import Position
from solomix.corpus.fingerprints import has_changed
from solomix.corpus.sources import Sources
from solomix.engine.choose import Engine
from solomix.errors import SolomixError
from solomix.judges.judge import Judge
from solomix.messages import counted, did_you_mean
from solomix.mixing.corpus import load_corpus
from solomix.mixing.default_scene import DefaultSampler
from solomix.mixing.forks import fork_safely
from solomix.mixing.mixture import Mixture
from solomix.mixing.own_recipes import OwnSampler, RecipeLike, SamplerFunction
from solomix.mixing.recipe import BACKGROUND, Recipe, Stem
from solomix.mixing.render import render
from solomix.mixing.scenes.reading import SceneLike, load_scene
from solomix.mixing.scenes.sampler import SceneSampler
from solomix.mixing.staging import Stage
from solomix.mixing.transform import TransformFunction
from solomix.tables.config_file import Whole, checked


class Mixer:
    """`mixer[i]` is mixture i of the current epoch: the same in any process, in any order, at any time.

    `options` are the keys of a `Scene`, and replace those of `scene`. Without a `length`, an epoch has a
    mixture for each base clip, and any larger index works too. `clips` keeps it to some rows of `read_clips`.
    A `sampler(mixer, rng)` or a list of `recipes` takes the scene's place in choosing the stems.
    `transform(samples, rate_hz)` is applied to each stem before its level is set.
    """

    def __init__(
        self,
        sources: Sources,
        seconds: float | None = None,
        seed: int | None = None,
        *,
        scene: SceneLike | None = None,
        split: str | None = None,
        length: int | None = None,
        judge: str | Path | Judge = "default",
        background: Sources | None = None,
        transform: TransformFunction | None = None,
        sampler: SamplerFunction | None = None,
        recipes: Iterable[RecipeLike] | None = None,
        workers: int | Engine | None = None,
        clips: pl.DataFrame | None = None,
        **options: Any,
    ) -> None:
        scene = load_scene(scene, seconds=seconds, seed=seed, **options)
        has_background = bool(background) if isinstance(background, list | tuple) else background is not None
        if has_background and scene.events and not scene.background:
            scene = load_scene(scene, background={})
        self.options = scene
        self.length = None if length is None else checked("length", length, Whole, 1, 10**15)
        own = sampler if recipes is None else list(recipes)
        if (sampler and recipes is not None) or (own is not None and not scene.is_default):
            raise SolomixError(
                "A scene's groups, a sampler and recipes each choose the stems. Give only one."
            )
        if not all(each is None or callable(each) for each in (transform, sampler)):
            raise SolomixError("A transform or a sampler must be a function. Pass it without calling it.")
        if isinstance(own, list):
            if self.length and self.length > len(own):
                raise SolomixError(
                    f"There are only {counted(len(own), 'recipe')}. Lower the count, or omit it."
                )
            self.length = self.length or len(own)
        self.split, self.transform = split, transform
        self.epoch_cell: Any = np.zeros(1, np.int64)  # a MixtureDataset moves it to shared memory
        self.corpus = corpus = fork_safely(
            partial(load_corpus, sources, background, split, clips, scene, judge, workers, own is None)
        )
        self.sources, self.background, self.bank = corpus.sources, corpus.background, corpus.bank
        self.layout, self.judge_name = corpus.acoustics.layout, corpus.judge_name
        self.stage = Stage(scene, corpus.acoustics, transform is not None)
        self._sampler: OwnSampler | DefaultSampler | SceneSampler
        if own is not None:
            self._sampler = OwnSampler(self, self.stage, own)
        elif scene.is_default:
            name = ", ".join(map(str, self.sources))
            self._sampler = DefaultSampler(self.bank, corpus.pool, scene, self.stage, name)
        else:
            self._sampler = SceneSampler(self.bank, corpus.pool, scene, self.stage)

    def __len__(self) -> int:
        return self.length or self._sampler.epoch_length

    def __getitem__(self, index: int) -> Mixture:
        index = operator.index(index)
        position = index + len(self) if index < 0 else index
        if position < 0 or (self.length and position >= self.length):
            raise IndexError(f"There is no mixture {index} among {len(self)}.")
        return render(self.recipe(position), self.bank, None, self.transform)

    def __iter__(self) -> Iterator[Mixture]:
        return map(self.__getitem__, range(len(self)))

    @property
    def clips(self) -> pl.DataFrame:
        """The usable clips."""
        return self.corpus.clips

    @property
    def classes(self) -> list[str]:
        """The labels that an event can have, in order: the columns of frame targets."""
        pool = self.corpus.pool
        roles = list(self.options.named_groups())[: len(self.options.events)] or ["event"]
        return sorted({label for role in roles for row in pool.rows[role] if (label := pool.labels[row])})

    @property
    def max_stems(self) -> int:
        return self._sampler.max_stems

    @property
    def epoch(self) -> int:
        return self.epoch_cell.item()

    def set_epoch(self, epoch: int) -> None:
        self.epoch_cell[0] = checked("epoch", epoch, Whole, 0, 2**63 - 1024)

    def recipe(self, index: int, epoch: int | None = None) -> Recipe:
        """Mixture `index` without its audio."""
        return self._sampler(self.epoch if epoch is None else operator.index(epoch), operator.index(index))

    def render(self, recipe: Recipe | str) -> Mixture:
        """The audio of a recipe, or of its JSON, whose clips are in this mixer's sources."""
        return render(self.checked(recipe), self.bank, None, self.transform)

    def stem(
        self,
        clip_id: str,
        onset_s: float = 0.0,
        level_db: float = 0.0,
        *,
        start_s: float = 0.0,
        duration_s: float | None = None,
        effects: Iterable[Effect] = (),
        position: tuple[float, ...] | None = None,
        is_background: bool = False,
    ) -> Stem:
        """A stem for a recipe of your own. The silence before and after the clip's sound is left out."""
        bank, pool, row = self.bank, self.corpus.pool, self._row(clip_id)
        first = bank.lead_samples[row]
        start, end = (
            max(first, round(start_s * bank.rate_hz)),
            first + bank.num_blocks[row] * bank.block_samples,
        )
        count = end - start if duration_s is None else min(end - start, round(duration_s * bank.rate_hz))
        if count <= 0:
            raise SolomixError(
                f"{clip_id} has no sound from {start_s:g} s on. Lower start_s, or raise duration_s."
            )
        caption, distance = pool.descriptions[pool.described[row][0]], BACKGROUND if is_background else None
        where = clip_id, start, count, round(onset_s * bank.rate_hz)
        at = None if position is None else Position(*map(float, position))
        if at and not at.distance_m > 0:
            raise SolomixError(
                f"The position of {clip_id} has the distance {at.distance_m:g}. Give one above 0."
            )
        return Stem(
            *where,
            float(level_db),
            tuple(effects),
            caption,
            distance,
            pool.labels[row],
            bank.fingerprints[row],
            at,
        )

    def checked(self, recipe: Recipe | str) -> Recipe:
        """The recipe with its clips' labels and fingerprints. Refuses one whose audio has been replaced."""
        recipe, stems = Recipe.from_json(recipe) if isinstance(recipe, str) else recipe, []
        for stem in recipe.stems:
            now = self.bank.fingerprints[row := self._row(stem.clip_id)]
            if (before := stem.fingerprint or now) != now:
                # A fingerprint ends with the stretch of the file. A remote copy's starts otherwise.
                is_same_stretch = before.split("|")[2:] == now.split("|")[2:]
                if not (is_same_stretch and "|r" in before + now) or self._has_changed(row, before):
                    raise _replaced(f"clip {stem.clip_id}")
            self._check_fits(stem, row)
            stems.append(stem._replace(label=stem.label or self.corpus.pool.labels[row], fingerprint=before))
        records = recipe.layout, *(effect for stem in stems for effect in stem.effects)
        files = {(each.path, each.fingerprint) for each in records if isinstance(each, MeasuredRoom | Sofa)}
        for path, fingerprint in files - self.corpus.acoustics.files:
            if fingerprint and fork_safely(partial(_is_replaced, path, fingerprint)):
                raise _replaced(f"file {path}")
        return recipe._replace(stems=tuple(stems))

    def _check_fits(self, stem: Stem, row: int) -> None:
        """A stem may reach into the silence after a clip's sound, but not past the clip's end."""
        bank, end = self.bank, stem.start_sample + stem.num_samples
        if end > bank.lead_samples[row] + bank.num_blocks[row] * bank.block_samples:
            start_s, end_s = bank.fingerprints[row].split("|")[2:]
            length_s = float(end_s or file_duration_s(self.corpus.paths[row])) - float(start_s or 0)
            if end > length_s * bank.rate_hz + bank.block_samples:
                raise SolomixError(
                    f"The recipe does not fit the clip {stem.clip_id}, which lasts {length_s:.2f} s. "
                    "Restore the clip as it was, or shorten the stem."
                )

    def _has_changed(self, row: int, fingerprint: str) -> bool:
        return fork_safely(partial(_is_replaced, self.corpus.paths[row], fingerprint))

    def _row(self, clip_id: str) -> int:
        if (row := self.bank.rows.get(clip_id)) is None:
            raise SolomixError(
                f"The recipe uses the clip {clip_id}, which this source lacks. Open its own source."
                + did_you_mean(clip_id, self.bank.clip_ids[:10_000])
            )
        return row


def _is_replaced(path: str, fingerprint: str) -> bool:
    return has_changed([path], [fingerprint]).item()


def _replaced(what: str) -> SolomixError:
    return SolomixError(
        f"The {what} has changed since this recipe was made, so it would give other samples. Restore it."
    )
