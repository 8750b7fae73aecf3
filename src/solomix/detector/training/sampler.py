"""FSD50K-Solo's training examples: a target alone, and the same target with interference."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator

from solomix.audio.effects import Effect, Equaliser, Fade, Loop, Speed
from solomix.audio.rooms import Room
from solomix.audio.synthesis import log_uniform
from solomix.corpus.alike import lineages, too_alike
from solomix.corpus.bank import Bank
from solomix.errors import SolomixError
from solomix.mixing.recipe import Recipe, Stem

SNR_RANGE_DB = (-10.0, 15.0)
TARGET_RANGE_S = (1.0, 10.0)
SHORT_TARGET_RANGE_S = (1.0, 5.0)
LONG_TARGET_RANGE_S = (10.0, 30.0)
# Long examples come in runs, so that they fill a batch and short ones are not padded to their length.
LONG_RUN, LONG_RUN_EVERY = 16, 1024
SCENE_RANGE_S = (3.5, 9.0)
SCENES_IN_TEN = 3
SYNTHETIC_PAIR_CHANCE = 0.75
# The paper's four conditions, as (interfering events, whether there is a background).
CONDITIONS = ((1, False), (2, False), (0, True), (1, True))
ENERGETIC_WINDOWS = 5
MAX_DRAWS = 200
MAX_TARGETS = 50


class SoloExample(NamedTuple):
    recipe: Recipe
    source_of_stem: tuple[int, ...]  # 0 for the target's repeats, then 1 and up; -1 for the noise floor
    source_rows: tuple[int, ...]  # each source's clip, the target's first


class SoloSampler:
    """A pure function from (seed, index) to an example.

    `clips` has a row for each of the bank's, with a weight for each role: `as_target`, `as_interferer`,
    `as_background` and `as_noise_floor`. With `augment`, examples go past the paper's protocol: rooms,
    filters, speed, a faint noise floor, and second sources that come before or after the target.
    From index `first_scene` on, some are scenes: events anywhere in a longer window, overlapping or not.
    From `first_synthetic_pair` on, a target whose `origin` is not real mostly meets another such clip.
    Otherwise the only sign of a second source that a model needs is a real recording's noise.
    """

    def __init__(
        self,
        bank: Bank,
        clips: pl.DataFrame,
        seed: int,
        augment: bool,
        first_scene: float = math.inf,
        first_synthetic_pair: float = math.inf,
    ) -> None:
        self.bank, self.seed, self.augment = bank, seed, augment
        self.first_scene, self.first_synthetic_pair = first_scene, first_synthetic_pair
        roles = ("target", "interferer", "background", "noise_floor")
        self.cumulative = {role: clips[f"as_{role}"].cum_sum().to_numpy() for role in roles}
        self.is_synthetic = (
            clips.get_column("origin", default=pl.repeat("real", len(clips), eager=True)) != "real"
        )
        self.cumulative["synthetic interferer"] = (
            (clips["as_interferer"] * self.is_synthetic).cum_sum().to_numpy()
        )
        self.words = [set(re.findall(r"[^\W\d_]{3,}", (label or "").lower())) for label in clips["label"]]
        self.recordings, self.lineages = clips["recording"].to_list(), lineages(clips)

    def __call__(self, index: int) -> SoloExample:
        rng = np.random.default_rng([self.seed, index])
        is_long = self.augment and index % LONG_RUN_EVERY >= LONG_RUN_EVERY - LONG_RUN
        is_scene = not is_long and index >= self.first_scene and index % 10 < SCENES_IN_TEN
        kind = is_long, is_scene, index >= self.first_synthetic_pair
        # In a small corpus some targets go with nothing: rain, when every background is rain.
        for _ in range(MAX_TARGETS - 1):
            with suppress(SolomixError):
                return self._example(rng, *kind)
        return self._example(rng, *kind)

    def _example(self, rng: Generator, is_long: bool, is_scene: bool, pairs_synthetic: bool) -> SoloExample:
        target = self._draw(rng, "target", [])
        is_pair = pairs_synthetic and self.is_synthetic[target] and rng.random() < SYNTHETIC_PAIR_CHANCE
        augment = is_long or is_scene or (self.augment and rng.random() < 0.75)
        room = self._room(rng, 0.35) if augment else None
        # An example teaches about as much whatever its length, and short ones cost less.
        is_short = augment and rng.random() < 0.75
        range_s = LONG_TARGET_RANGE_S if is_long else SHORT_TARGET_RANGE_S if is_short else TARGET_RANGE_S
        wanted = round(rng.uniform(*range_s) * self.bank.rate_hz)
        repeat = is_long or rng.random() < 0.4
        if is_scene and repeat:  # one source has long pauses too, or a pause would give a scene away
            wanted = round(rng.uniform(*SCENE_RANGE_S) * self.bank.rate_hz)
        stems, window = self._target(rng, target, wanted, room, augment, repeat, 6.0 if is_scene else 1.5)
        sources, rows = [0] * len(stems), [target]

        events, has_background = CONDITIONS[rng.integers(len(CONDITIONS))]
        if augment and rng.random() < 0.3:
            events, has_background = 1, False  # the hardest condition, and the commonest in real clips
        if is_scene:
            events, has_background = int(rng.integers(1, 3)), False
        level_db = -rng.uniform(*SNR_RANGE_DB) + 10 * np.log10(len(stems) / (events + has_background))
        lead = margin = 0  # room for a source that starts before the target, or ends after it
        if is_scene:
            margin = max(0, round(rng.uniform(*SCENE_RANGE_S) * self.bank.rate_hz) - window)
            lead = int(rng.integers(margin + 1))
        elif augment and rng.random() < 0.25:
            margin = round(rng.uniform(0.4, 3) * self.bank.rate_hz)
            lead = margin * (rng.random() < 0.5)
        stems = [stem._replace(onset_sample=stem.onset_sample + lead) for stem in stems]
        own_span, window = (lead, lead + window), window + margin
        interferer = "synthetic interferer" if is_pair else "interferer"
        for role in [interferer] * events + ["background"] * has_background:
            rows.append(self._draw(rng, role, rows))
            effects = (
                self._effects(rng, room if rng.random() < 0.7 else self._room(rng, 0.4)) if augment else ()
            )
            if role == "background":
                stem = self._bed(rng, rows[-1], window, effects)
            elif is_scene:
                stem = self._anywhere(rng, rows[-1], window, round(window * rng.uniform(0.2, 0.7)), effects)
            else:
                stem = self._interferer(rng, rows[-1], window, own_span, effects)
            stems.append(stem._replace(level_db=float(level_db + (rng.normal(-2, 4) if augment else 0))))
            sources.append(len(rows) - 1)

        if augment and rng.random() < 0.4 and self.cumulative["noise_floor"][-1]:
            floor = self._bed(rng, self._draw(rng, "noise_floor", []), window, ())
            stems.append(floor._replace(level_db=-rng.uniform(24, 50)))
            sources.append(-1)
        recipe = Recipe(tuple(stems), window, self.bank.rate_hz, "window")
        return SoloExample(recipe, tuple(sources), tuple(rows))

    def _target(
        self,
        rng: Generator,
        row: int,
        wanted: int,
        room: Room | None,
        augment: bool,
        repeat: bool,
        longest_gap_s: float,
    ) -> tuple[list[Stem], int]:
        """The target's stems, and the length of the example."""
        effects = self._effects(rng, room) if augment else ()
        stem, length = self._event(rng, row, wanted, effects)
        if not augment:
            return [stem], length
        rate_hz = self.bank.rate_hz
        stems, end = [stem], length
        gap_s = log_uniform(rng, longest_gap_s / 75, longest_gap_s)
        for _ in range(
            rng.integers(1, 4) + 2 * (wanted // rate_hz > 10) + (length < rate_hz) if repeat else 0
        ):
            onset = end + round(gap_s * rng.lognormal(0, 0.4) * rate_hz)
            if onset + length // 2 > wanted:
                break
            # No two barks are the same.
            varied = (Speed(rng.lognormal(0, 0.04)), *effects) if rng.random() < 0.7 else effects
            stems.append(stem._replace(onset_sample=onset, level_db=rng.normal(0, 3), effects=varied))
            end = onset + length
        tail = round(room.rt60_s * rate_hz / 2) if room else 0
        return stems, max(min(end + tail, wanted), round(rng.uniform(0.5, 1.2) * rate_hz))

    def _interferer(
        self, rng: Generator, row: int, window: int, own_span: tuple[int, int], effects: tuple[Effect, ...]
    ) -> Stem:
        """Anywhere in the target's span or, in a wider window, at the end that the target leaves free."""
        start, end = own_span
        margin = window - (end - start)
        if not margin:
            return self._anywhere(rng, row, window, window, effects)
        wanted = max(margin // 2, margin + round(rng.uniform(-0.5, 1.5) * self.bank.rate_hz))
        stem, length = self._event(rng, row, min(wanted, window), effects)
        return stem._replace(onset_sample=0 if start else max(0, window - length))

    def _anywhere(
        self, rng: Generator, row: int, window: int, wanted: int, effects: tuple[Effect, ...]
    ) -> Stem:
        stem, length = self._event(rng, row, wanted, effects)
        return stem._replace(onset_sample=int(rng.integers(max(0, window - length) + 1)))

    def _event(self, rng: Generator, row: int, wanted: int, effects: tuple[Effect, ...]) -> tuple[Stem, int]:
        """One of a clip's five most energetic windows, and how long it lasts after `effects`."""
        size, powers = self.bank.block_samples, self.bank.powers[self.bank.blocks(row)]
        speed = effects[0].factor if effects and isinstance(effects[0], Speed) else 1.0
        count = max(1, min(len(powers), int(wanted * speed) // size))
        energy = np.concatenate([[0], np.cumsum(powers, dtype=np.float64)])
        starts = np.append(np.arange(0, len(powers) - count, 5), len(powers) - count)
        energies = energy[starts + count] - energy[starts]
        best = np.argsort(-energies, kind="stable")[: min(ENERGETIC_WINDOWS, np.count_nonzero(energies) or 1)]
        start = self.bank.lead_samples[row] + int(starts[rng.choice(best)]) * size
        return Stem(self.bank.clip_ids[row], start, count * size, 0, 0.0, effects), round(
            count * size / speed
        )

    def _bed(self, rng: Generator, row: int, window: int, effects: tuple[Effect, ...]) -> Stem:
        size, active = self.bank.block_samples, self.bank.active[self.bank.blocks(row)]
        count = min(len(active), round(1.4 * window) // size + 1)
        first = min(int(rng.choice(np.flatnonzero(active))), len(active) - count)
        steady = tuple(effect for effect in effects if not isinstance(effect, Room | Fade))
        start = self.bank.lead_samples[row] + first * size
        return Stem(self.bank.clip_ids[row], start, count * size, 0, 0.0, (*steady, Loop(window)))

    def _effects(self, rng: Generator, room: Room | None) -> tuple[Effect, ...]:
        effects: list[Effect] = []
        if rng.random() < 0.7:
            effects.append(Speed(log_uniform(rng, 0.72, 1.4)))
        if rng.random() < 0.5:
            effects.append(Fade(round(log_uniform(rng, 0.002, 0.05) * self.bank.rate_hz)))
        if rng.random() < 0.6:
            effects.append(Equaliser(tuple(rng.normal(0, 5, rng.integers(3, 9)).tolist())))
        if room:
            distance_db = room.direct_to_reverberant_db + rng.normal(0, 3)
            effects.append(Room(room.rt60_s, distance_db, int(rng.integers(1 << 31))))
        return tuple(effects)

    def _room(self, rng: Generator, chance: float) -> Room | None:
        return Room(log_uniform(rng, 0.15, 1.3), rng.uniform(-3, 16), 0) if rng.random() < chance else None

    def _draw(self, rng: Generator, role: str, others: Sequence[int]) -> int:
        """A clip that shares no recording, word of its label or kind of sound with `others`."""
        cumulative = self.cumulative[role]
        for _ in range(MAX_DRAWS if cumulative[-1] else 0):
            row = int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))
            if all(
                self.recordings[row] != self.recordings[other]
                and self.words[row].isdisjoint(self.words[other])
                and not too_alike(self.lineages[row], self.lineages[other])
                for other in others
            ):
                return row
        raise SolomixError(
            f"No clip can serve as the {role}. Give sources with more recordings and more labels."
        )
