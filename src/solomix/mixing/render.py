"""The one place where sounds are mixed."""

import math
from typing import NamedTuple

import numpy as np

from solomix.audio import levels
from solomix.audio.loudness import loudness_lufs
from solomix.corpus.bank import Bank
from solomix.errors import SolomixError
from solomix.mixing.recipe import Recipe, Stem

CEILING = 0.99
LOUDNESS_ROUNDS = 8


class Mixture(NamedTuple):
    mixture: np.ndarray  # (samples,) float32: the sum of the stems
    stems: np.ndarray  # (sources, samples) float32, the base first
    gains: tuple[float, ...]  # what each clip was multiplied by, after its effects
    recipe: Recipe

    @property
    def captions(self) -> list[str | None]:
        return [stem.caption for stem in self.recipe.stems]

    @property
    def level_db(self) -> list[float]:
        return [stem.level_db for stem in self.recipe.stems]

    @property
    def query(self) -> str | None:
        return self.recipe.query

    @property
    def target(self) -> np.ndarray:
        """What a separator should return for `query`: the base, or silence if that sound is absent."""
        return np.zeros_like(self.mixture) if self.recipe.query_is_absent else self.stems[0]

    @property
    def activity_s(self) -> list[np.ndarray]:
        """For each stem, (stretches, 2): when it starts and stops sounding."""
        rate_hz, size = self.recipe.rate_hz, levels.block_samples(self.recipe.rate_hz)
        active = [levels.active_blocks(levels.block_powers(stem, size)) for stem in self.stems]
        return [np.minimum(levels.runs(flags) * size, len(self.mixture)) / rate_hz for flags in active]


def render(recipe: Recipe, bank: Bank, out: tuple[np.ndarray, np.ndarray] | None = None) -> Mixture:
    """Make a recipe's audio, in new arrays or in `out`: the mixture's and the stems'."""
    if recipe.rate_hz != bank.rate_hz:
        raise SolomixError(f"This recipe is for {recipe.rate_hz} Hz. Open the source at that rate.")
    excerpts = [_excerpt(stem, recipe.num_samples, bank) for stem in recipe.stems]
    powers = [_power(excerpt[1], stem, recipe) for stem, excerpt in zip(recipe.stems, excerpts, strict=True)]
    gains = _gains(powers, excerpts, recipe, bank.block_samples)
    # Loudness ignores whatever is under -70 LUFS, so it depends on the gain that it sets.
    for _ in range(LOUDNESS_ROUNDS if recipe.measure == "lufs" else 0):
        trials = zip(recipe.stems, excerpts, gains, powers, strict=True)
        powers = [_loudness(stem, excerpt[0], gain, recipe) or power for stem, excerpt, gain, power in trials]
        tried, gains = gains, _gains(powers, excerpts, recipe, bank.block_samples)
        if np.allclose(tried, gains, rtol=1e-3, atol=0):
            break

    if out is None:
        rows = np.empty((len(gains) + 1, recipe.num_samples), np.float32)
        out = rows[0], rows[1:]
    mixture, stems = out
    for row, stem, excerpt, gain in zip(stems, recipe.stems, excerpts, gains, strict=True):
        _place(row, excerpt[0], stem.onset_sample, gain)
    if len(gains) == 1:
        mixture[:] = stems[0]
    else:
        np.add(stems[0], stems[1], out=mixture)
        for index in range(2, len(gains)):
            mixture += stems[index]
    from_clips = tuple([gain / excerpt[3] for gain, excerpt in zip(gains, excerpts, strict=True)])
    return Mixture(mixture, stems, from_clips, recipe)


# Samples in the bank's units, the power and the peak of each block they touch, and the size of that unit.
Excerpt = tuple[np.ndarray, np.ndarray, np.ndarray, float]


def _excerpt(stem: Stem, window_samples: int, bank: Bank) -> Excerpt:
    size, row = bank.block_samples, bank.rows.get(stem.clip_id)
    if row is None:
        raise SolomixError(
            f"The recipe uses the clip {stem.clip_id}, which this source lacks. Open its own source."
        )
    start, room = stem.start_sample - bank.lead_samples[row], window_samples - stem.onset_sample
    if start < 0 or start + stem.num_samples > bank.num_blocks[row] * size or not 0 < room <= window_samples:
        raise SolomixError(f"The recipe does not fit the clip {stem.clip_id}. Restore the clip as it was.")
    start += bank.first_blocks[row] * size
    audio = bank.samples[start : start + stem.num_samples]
    if stem.effects or len(audio) > room or start % size or len(audio) % size or stem.onset_sample % size:
        audio = audio.astype(np.float32)
        for effect in stem.effects:
            audio = effect.apply(audio, bank.rate_hz)
        audio = audio[:room]
        blocks = levels.as_blocks(
            np.concatenate([np.zeros(stem.onset_sample % size, np.float32), audio]), size
        )
        return audio, levels.block_powers(blocks.ravel(), size), np.abs(blocks).max(axis=1), bank.scales[row]
    # On the bank's own grid, levels need no pass over the samples.
    first, last = start // size, (start + len(audio)) // size
    return audio, bank.powers[first:last], bank.peaks[first:last], bank.scales[row]


def _power(powers: np.ndarray, stem: Stem, recipe: Recipe) -> float:
    if recipe.measure == "window":
        power = float(powers.sum()) * levels.block_samples(recipe.rate_hz) / recipe.num_samples
    else:
        power = levels.active_power(powers)
    if not power:
        raise SolomixError(f"The recipe takes a silent stretch of the clip {stem.clip_id}. Choose another.")
    return power


def _loudness(stem: Stem, audio: np.ndarray, gain: float, recipe: Recipe) -> float:
    """As a power before the gain. 0 if all of the stem is under the gate."""
    placed = np.empty(recipe.num_samples, np.float32)
    _place(placed, audio, stem.onset_sample, gain)
    return 10 ** (loudness_lufs(placed, recipe.rate_hz) / 10) / gain**2


def _gains(powers: list[float], excerpts: list[Excerpt], recipe: Recipe, size: int) -> list[float]:
    gains, worst_peak = [], 0.0
    for stem, power, (_, _, peaks, _) in zip(recipe.stems, powers, excerpts, strict=True):
        gains.append(10 ** ((recipe.base_dbfs + stem.level_db) / 20) / math.sqrt(power))
        worst_peak += gains[-1] * peaks.item(peaks.argmax())
    if worst_peak <= CEILING:
        return gains
    # Turn every stem down by the same amount, until their peaks in no block add up past the ceiling.
    total = np.zeros(-(-recipe.num_samples // size), np.float32)
    for stem, (_, _, peaks, _), gain in zip(recipe.stems, excerpts, gains, strict=True):
        first = stem.onset_sample // size
        total[first : first + len(peaks)] += peaks * gain
    headroom = min(1.0, CEILING / total.item(total.argmax()))
    return [gain * headroom for gain in gains]


def _place(row: np.ndarray, audio: np.ndarray, onset: int, gain: float) -> None:
    end = onset + len(audio)
    as_bytes = row.view(np.uint8)  # bytes are cleared by memset, which is faster than filling floats
    as_bytes[: 4 * onset] = 0
    as_bytes[4 * end :] = 0
    sounding = row[onset:end]
    sounding[:] = audio
    sounding *= gain
