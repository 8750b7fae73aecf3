"""One stem before its level is set: cut from the bank, through its effects, and placed in space."""

from typing import NamedTuple

import numpy as np

from solomix.audio import levels
from solomix.audio.effects import Effect
from solomix.audio.rooms import Reverb
from solomix.audio.space.layouts import Measured, Mono
from solomix.audio.space.propagation import Space
from solomix.corpus.bank import Bank
from solomix.errors import SolomixError
from solomix.mixing.recipe import BACKGROUND, BUILT_IN_EFFECTS, Recipe, Stem
from solomix.mixing.transform import Transform, TransformFunction


class Excerpt(NamedTuple):
    """Samples are in the bank's 16-bit units."""

    audio: np.ndarray  # (samples,) or (channels, samples)
    onset: int  # before the stem's own where a filter starts early
    powers: np.ndarray  # of each of the mixture's blocks that it touches: the mean of the channels
    peaks: np.ndarray  # likewise: the largest of the channels
    scale: float  # from these units to the file's level
    source: np.ndarray  # in mono, before any room


def excerpt_of(number: int, recipe: Recipe, bank: Bank, transform: TransformFunction | None) -> Excerpt:
    stem, size = recipe.stems[number], bank.block_samples
    if (row := bank.rows.get(stem.clip_id)) is None:
        raise SolomixError(
            f"The recipe uses the clip {stem.clip_id}, which this source lacks. Open its own source."
        )
    start, onset, scale = stem.start_sample - bank.lead_samples[row], stem.onset_sample, bank.scales[row]
    if stem.start_sample < 0 or stem.num_samples <= 0:
        raise SolomixError(f"The recipe takes no samples of the clip {stem.clip_id}. Change its stem.")
    if not 0 <= onset < recipe.num_samples:
        raise SolomixError(f"The recipe starts {stem.clip_id} outside the mixture. Change its onset.")
    first, total = bank.first_blocks[row] * size, bank.num_blocks[row] * size
    source = bank.samples[
        first + min(max(0, start), total) : first + max(0, min(start + stem.num_samples, total))
    ]
    is_in_bank = len(source) == stem.num_samples
    if not is_in_bank:  # the bank leaves out the silence at a clip's ends
        before = min(max(0, -start), stem.num_samples)
        source = np.pad(source, (before, stem.num_samples - before - len(source)))
    is_cut = onset + len(source) > recipe.num_samples
    is_on_grid = is_in_bank and not (is_cut or start % size or len(source) % size or onset % size)
    if is_on_grid and not (stem.effects or stem.position) and type(recipe.layout) is Mono:
        blocks = slice((first + start) // size, (first + start + len(source)) // size)  # measured by the bank
        return Excerpt(source, onset, bank.powers[blocks], bank.peaks[blocks], scale, source)

    source = source.astype(np.float32)
    for effect in stem.effects[: _first_reverb(stem)]:
        source = _applied(effect, source, stem, scale, bank.rate_hz, transform)
    audio, onset = received(source, number, recipe)
    powers, peaks = levels.block_levels(audio, size, onset % size)
    return Excerpt(audio, onset, powers, peaks, scale, source)


def received(
    source: np.ndarray, number: int, recipe: Recipe, until_s: float = np.inf
) -> tuple[np.ndarray, int]:
    """What reaches the channels of a source, with the echoes up to `until_s`, and where that starts."""
    stem, layout, rate_hz = recipe.stems[number], recipe.layout, recipe.rate_hz
    audio, onset = source, stem.onset_sample
    for effect in stem.effects[_first_reverb(stem) :]:
        if isinstance(effect, Reverb) and until_s < np.inf and stem.distance != BACKGROUND:
            audio = effect.until(until_s, audio, rate_hz)
        else:
            audio = effect.apply(audio, rate_hz)
    if audio.ndim == 1 and not isinstance(layout, Measured) and (stem.position or type(layout) is not Mono):
        space, audio = Space(layout, recipe.room, rate_hz), audio[: recipe.num_samples - onset]
        at = stem.position
        audio = space.placed(audio, at, number, until_s) if at else space.spread(audio, number)
        onset -= layout.lead_samples(rate_hz)
        audio, onset = audio[:, max(0, -onset) :], max(0, onset)
    if (channels := len(audio) if audio.ndim > 1 else 1) != layout.num_channels:
        raise SolomixError(
            f"The recipe has {layout.num_channels} channels, but its stem {stem.clip_id} has {channels}. "
            "Give each stem a measured room with as many."
        )
    audio = audio[..., : recipe.num_samples - onset]
    return audio if channels > 1 else audio.reshape(-1), onset


def _first_reverb(stem: Stem) -> int:
    return next((at for at, each in enumerate(stem.effects) if isinstance(each, Reverb)), len(stem.effects))


def _applied(
    effect: Effect,
    audio: np.ndarray,
    stem: Stem,
    scale: float,
    rate_hz: int,
    transform: TransformFunction | None,
) -> np.ndarray:
    name = type(effect).__name__
    if name in BUILT_IN_EFFECTS and not isinstance(effect, Transform):
        return effect.apply(audio, rate_hz)
    # A user's code may clip or distort, so it gets the samples at the file's own level.
    audio = audio * np.float32(scale)
    if isinstance(effect, Transform):
        name, result = "transform", np.asarray(effect.call(transform, audio, rate_hz))
    else:
        name, result = f"effect {name}", np.asarray(effect.apply(audio, rate_hz))
    if result.ndim != 1 or result.dtype.kind != "f" or not np.isfinite(result).all() or not result.any():
        raise SolomixError(
            f"The {name} gave no sound for {stem.clip_id}. It must return one row of finite floats that "
            f"are not all zero, and returned {result.dtype} of shape {result.shape}."
        )
    return (result / scale).astype(np.float32)
