"""The detector's training examples: a target alone, and the same target with other sources."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator

from solomix.audio.effects import Effect
from solomix.audio.synthesis import log_uniform
from solomix.corpus.alike import ancestries, too_alike
from solomix.corpus.bank import Bank
from solomix.detector.training import excerpts
from solomix.errors import SolomixError
from solomix.mixing.recipe import Recipe, Stem

# Families of clips whose members are paired with each other. Without such pairs, the only sign of a
# second source that a model needs is a sound of another kind, or a real recording's noise.
TALKER, INSTRUMENT, SYNTHESISED = FAMILIES = "talker", "instrument", "synthesised"
# The hardest pairs, and each one's share of the drills. Tones and instruments meet at once, talkers in turn.
TONES, TONE_LABELS = "tones", ("alarm", "animal", "bell", "bird", "siren")
DRILLS = {TONES: 0.35, INSTRUMENT: 0.45, TALKER: 0.2}
STEADY_KINDS = ("background", "texture", "music")
# In `source_of_stem`: a noise floor, which is no source, and a take of the target that the mixture lacks.
FLOOR, ONLY_ALONE = -1, -2

SNR_RANGE_DB = (-10.0, 15.0)
TARGET_RANGE_S, SHORT_TARGET_RANGE_S, LONG_TARGET_RANGE_S = (1.0, 10.0), (1.0, 4.0), (10.0, 25.0)
SCENE_RANGE_S, TURN_RANGE_S, DRILL_RANGE_S = (3.5, 8.0), (0.5, 2.5), (2.0, 4.5)
# Long examples come in runs, so that they fill a batch and short ones are not padded to their length.
LONG_RUN, LONG_RUN_EVERY = 24, 3_072
# The paper's four conditions, as (interfering events, whether there is a background).
CONDITIONS = ((1, False), (2, False), (0, True), (1, True))
MAX_TAKES = 16  # a larger group of clips is a collection rather than one source's takes
MAX_DRAWS, MAX_TARGETS = 200, 50


class Variety(NamedTuple):
    """How far the examples go past FSD50K-Solo's protocol, which the defaults give."""

    augment: bool = False  # rooms, filters, speed, repeats, a faint noise floor, and long examples
    scene_chance: float = 0.0  # of events anywhere in a longer window, overlapping or not
    turns_chance: float = 0.0  # of sources that come one after another
    pair_chance: float = 0.0  # that a target of one of FAMILIES meets others of its family
    drill_chance: float = 0.0  # of one of DRILLS
    first_scene: int = 0  # the indexes at which scenes, pairs and drills begin
    first_pair: int = 0
    first_drill: int = 0
    rooms: tuple[str, ...] = ()  # files of impulse responses


class SoloExample(NamedTuple):
    recipe: Recipe
    source_of_stem: tuple[int, ...]  # 0 for the target's takes, then 1 and up; or FLOOR or ONLY_ALONE
    source_rows: tuple[int, ...]  # each source's clip, the target's first
    has_background: bool


class _Draft:
    """An example while it is drawn."""

    def __init__(self, rng: Generator, target: int, role: str, augment: bool, room: Effect | None) -> None:
        self.rng, self.augment, self.room = rng, augment, room
        self.role = role  # of the interfering events
        self.rows, self.stems, self.sources = [target], list[Stem](), list[int]()
        self.window, self.has_background = 0, False

    def add(self, stem: Stem, source: int) -> None:
        self.stems.append(stem)
        self.sources.append(source)


class SoloSampler:
    """A pure function from (seed, index) to an example.

    `clips` has a row for each of the bank's, with a weight for each role: `as_target`, `as_interferer`,
    `as_background` and `as_noise_floor`. It may have a `family` and a `kind`.
    """

    def __init__(self, bank: Bank, clips: pl.DataFrame, seed: int, variety: Variety | None = None) -> None:
        self.bank, self.seed, self.variety = bank, seed, variety or Variety()
        family, kind = (
            clips.get_column(name, default=pl.repeat("", len(clips), eager=True))
            for name in ("family", "kind")
        )
        weights = {
            role: clips[f"as_{role}"] for role in ("target", "interferer", "background", "noise_floor")
        }
        weights |= {name: clips["as_interferer"] * (family == name).fill_null(False) for name in FAMILIES}
        is_tone = (family == SYNTHESISED) & clips["label"].is_in(TONE_LABELS)
        weights[TONES] = clips["as_interferer"] * is_tone.fill_null(False)
        self.cumulative = {role: column.cum_sum().to_numpy() for role, column in weights.items()}
        self.families, self.is_steady = family.to_list(), [each in STEADY_KINDS for each in kind]
        self.words = [set(re.findall(r"[^\W\d_]{3,}", (label or "").lower())) for label in clips["label"]]
        self.recordings, self.ancestries = clips["recording"].to_list(), ancestries(clips)
        self.takes: dict[tuple[str, str], list[int]] = defaultdict(list)
        self.take_keys = list(zip(self.recordings, clips["label"], strict=True))
        for row in np.flatnonzero(clips["as_target"].to_numpy()).tolist():
            self.takes[self.take_keys[row]].append(row)

    def __call__(self, index: int) -> SoloExample:
        rng = np.random.default_rng([self.seed, index])
        # In a small corpus some targets go with nothing: rain, when every background is rain.
        for _ in range(MAX_TARGETS - 1):
            with suppress(SolomixError):
                return self._example(rng, index)
        return self._example(rng, index)

    def _example(self, rng: Generator, index: int) -> SoloExample:
        variety = self.variety
        is_long = variety.augment and index % LONG_RUN_EVERY >= LONG_RUN_EVERY - LONG_RUN
        is_drill = not is_long and index >= variety.first_drill and _happens(rng, variety.drill_chance)
        if is_drill:
            role = str(rng.choice(list(DRILLS), p=list(DRILLS.values())))
            target = self._draw(rng, role, [])
        else:
            target = self._draw(rng, "target", [])
            can_pair = self.families[target] in FAMILIES and index >= variety.first_pair
            role = self.families[target] if can_pair and _happens(rng, variety.pair_chance) else "interferer"
        augment = _happens(rng, 0.75 * variety.augment)
        room = excerpts.room(rng, 0.35, variety.rooms) if augment else None
        draft = _Draft(rng, target, role, augment, room)
        if is_long:
            self._together(draft, LONG_TARGET_RANGE_S, repeat_chance=1)
        elif is_drill and role == TALKER:
            self._turns(draft)
        elif is_drill:
            self._target(draft, self._samples(rng, DRILL_RANGE_S), repeat_chance=0.5, longest_gap_s=0.5)
            self._interfere(draft, draft.window, rng.uniform(-6, 6) + 10 * math.log10(len(draft.stems)))
        elif index >= variety.first_scene and _happens(rng, variety.scene_chance):
            self._scene(draft)
        elif _happens(rng, variety.turns_chance):
            self._turns(draft)
        else:
            # An example teaches about as much whatever its length, and short ones cost less.
            is_short = _happens(rng, 0.85 * augment)
            self._together(draft, SHORT_TARGET_RANGE_S if is_short else TARGET_RANGE_S, 0.35 * augment)
        if _happens(rng, 0.4 * augment) and self.cumulative["noise_floor"][-1]:
            floor = excerpts.background(rng, self.bank, self._draw(rng, "noise_floor", []), draft.window, ())
            draft.add(floor._replace(level_db=-rng.uniform(24, 50)), FLOOR)
        recipe = Recipe(tuple(draft.stems), draft.window, self.bank.rate_hz, "window")
        return SoloExample(recipe, tuple(draft.sources), tuple(draft.rows), draft.has_background)

    def _together(self, draft: _Draft, range_s: tuple[float, float], repeat_chance: float) -> None:
        """Other sources within the target's span: the paper's protocol."""
        rng = draft.rng
        self._target(draft, self._samples(rng, range_s), repeat_chance, longest_gap_s=1.5)
        events, has_background = CONDITIONS[rng.integers(len(CONDITIONS))]
        if draft.role in FAMILIES:
            events, has_background = 1 + _happens(rng, 0.12), False
        elif _happens(rng, 0.35 * draft.augment):  # the hardest conditions, and the commonest in real clips
            events, has_background = CONDITIONS[rng.choice([0, 0, 2])]
        level_db = self._level_db(draft, events + has_background)
        for _ in range(events):
            self._interfere(draft, draft.window, level_db)
        if has_background:
            row = self._draw(rng, "background", draft.rows)
            stem = excerpts.background(rng, self.bank, row, draft.window, self._effects(draft, row))
            self._add_source(draft, row, stem, level_db)
        draft.has_background = has_background or any(self.is_steady[row] for row in draft.rows)

    def _scene(self, draft: _Draft) -> None:
        """One source has long pauses too, or a pause would give a scene away."""
        rng, window = draft.rng, self._samples(draft.rng, SCENE_RANGE_S)
        repeats = _happens(rng, 0.5)
        self._target(draft, window if repeats else self._samples(rng, SHORT_TARGET_RANGE_S), repeats, 4.0)
        lead = int(rng.integers(max(0, window - draft.window) + 1))
        draft.stems = [stem._replace(onset_sample=stem.onset_sample + lead) for stem in draft.stems]
        draft.window = max(window, draft.window)
        events = int(rng.integers(1, 3))
        level_db = self._level_db(draft, events)
        for _ in range(events):
            self._interfere(draft, round(window * rng.uniform(0.2, 0.7)), level_db)

    def _turns(self, draft: _Draft) -> None:
        """The target, then another source. Alone, the target takes that turn too, so the timing is alike."""
        rng, rate_hz, target = draft.rng, self.bank.rate_hz, draft.rows[0]
        effects = self._effects(draft, target)
        half = max(rate_hz, self.bank.num_blocks[target] * self.bank.block_samples // 2)
        first, length = excerpts.event(
            rng, self.bank, target, min(half, self._samples(rng, TURN_RANGE_S)), effects
        )
        draft.add(first, 0)
        ends = {"alone": length, "mixed": length}
        for turn in range(1 + _happens(rng, 0.3)):
            gap, wanted = round(log_uniform(rng, 0.03, 1.5) * rate_hz), self._samples(rng, TURN_RANGE_S)
            take, take_length = self._take(draft, first, min(half, wanted))
            take = take._replace(level_db=rng.normal(0, 4) + 10 * math.log10(take_length / length))
            if turn and _happens(rng, 0.5):  # the target comes back
                onset = max(ends.values()) + gap
                draft.add(take._replace(onset_sample=onset), 0)
                ends = dict.fromkeys(ends, onset + take_length)
                continue
            draft.add(take._replace(onset_sample=ends["alone"] + gap), ONLY_ALONE)
            row = self._draw(rng, draft.role, draft.rows)
            other, other_length = excerpts.event(rng, self.bank, row, wanted, self._effects(draft, row))
            level_db = rng.normal(0, 4) + 10 * math.log10(other_length / length)
            self._add_source(draft, row, other._replace(onset_sample=ends["mixed"] + gap), level_db)
            ends = {"alone": ends["alone"] + gap + take_length, "mixed": ends["mixed"] + gap + other_length}
        draft.window = max(ends.values()) + (rate_hz // 4 if draft.room else 0)

    def _target(self, draft: _Draft, wanted: int, repeat_chance: float, longest_gap_s: float) -> None:
        """Adds the target's stems, and sets the window to their span."""
        rng, rate_hz, row = draft.rng, self.bank.rate_hz, draft.rows[0]
        first, length = excerpts.event(rng, self.bank, row, wanted, self._effects(draft, row))
        draft.add(first, 0)
        end = length
        if _happens(rng, repeat_chance):
            gap_s = log_uniform(rng, longest_gap_s / 75, longest_gap_s)
            for _ in range(rng.integers(1, 4) + 3 * (wanted > 10 * rate_hz) + (length < rate_hz)):
                onset = end + round(gap_s * rng.lognormal(0, 0.4) * rate_hz)
                if onset + length // 2 > wanted:
                    break
                take, take_length = self._take(draft, first, wanted - onset)
                level_db = rng.normal(0, 3) + 10 * math.log10(take_length / length)
                draft.add(take._replace(onset_sample=onset, level_db=level_db), 0)
                end = onset + take_length
        if draft.augment:
            end = max(min(end + (rate_hz // 3 if draft.room else 0), wanted), self._samples(rng, (0.5, 1.2)))
        draft.window = end

    def _take(self, draft: _Draft, first: Stem, wanted: int) -> tuple[Stem, int]:
        """More of the target's source: another part of its clip, or another clip of its recording."""
        rng, row = draft.rng, draft.rows[0]
        takes = self.takes[self.take_keys[row]]
        if (len(takes) <= MAX_TAKES or self.families[row] == INSTRUMENT) and _happens(rng, 0.5):
            row = takes[rng.integers(len(takes))]
        return excerpts.event(rng, self.bank, row, wanted, excerpts.varied(rng, first.effects), after=first)

    def _interfere(self, draft: _Draft, wanted: int, level_db: float) -> None:
        row = self._draw(draft.rng, draft.role, draft.rows)
        stem, length = excerpts.event(draft.rng, self.bank, row, wanted, self._effects(draft, row))
        onset = int(draft.rng.integers(max(0, draft.window - length) + 1))
        self._add_source(draft, row, stem._replace(onset_sample=onset), level_db)

    def _add_source(self, draft: _Draft, row: int, stem: Stem, level_db: float) -> None:
        jitter_db = draft.rng.normal(-1.5, 3) if draft.augment else 0
        draft.add(stem._replace(level_db=float(level_db + jitter_db)), len(draft.rows))
        draft.rows.append(row)

    def _level_db(self, draft: _Draft, others: int) -> float:
        """Of each of the other sources, so that together they are at the paper's SNR."""
        low_db, high_db = SNR_RANGE_DB
        snr_db = draft.rng.uniform(low_db, -low_db if draft.role in FAMILIES else high_db)
        return -snr_db + 10 * math.log10(len(draft.stems) / others)

    def _effects(self, draft: _Draft, row: int) -> tuple[Effect, ...]:
        if not draft.augment:
            return ()
        is_elsewhere = row != draft.rows[0] and _happens(draft.rng, 0.3)
        room = excerpts.room(draft.rng, 0.4, self.variety.rooms) if is_elsewhere else draft.room
        # Talkers whose pitches were moved far apart would be too easy to tell from each other.
        return excerpts.effects(draft.rng, room, 1.18 if self.families[row] == TALKER else 1.4)

    def _samples(self, rng: Generator, range_s: tuple[float, float]) -> int:
        return round(rng.uniform(*range_s) * self.bank.rate_hz)

    def _draw(self, rng: Generator, role: str, others: Sequence[int]) -> int:
        """A clip that shares no recording with `others` and, unless a talker is wanted, no kind of sound."""
        cumulative = self.cumulative[role]
        for _ in range(MAX_DRAWS if cumulative[-1] else 0):
            row = int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))
            is_new = all(self.recordings[row] != self.recordings[other] for other in others)
            if is_new and (role == TALKER or all(self._differ(row, other) for other in others)):
                return row
        raise SolomixError(
            f"No clip can serve as the {role}. Give sources with more recordings and more labels."
        )

    def _differ(self, row: int, other: int) -> bool:
        shares_no_word = self.words[row].isdisjoint(self.words[other])
        return shares_no_word and not too_alike(self.ancestries[row], self.ancestries[other])


def _happens(rng: Generator, chance: float) -> bool:
    """A chance of 0 draws no number, so the paper's examples do not depend on the other kinds."""
    return chance > 0 and rng.random() < chance
