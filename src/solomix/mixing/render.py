"""The one place where sounds are mixed."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from solomix.audio import levels, loudness
from solomix.corpus.bank import Bank
from solomix.errors import SolomixError
from solomix.mixing.events import events_of
from solomix.mixing.excerpts import Excerpt, excerpt_of, received
from solomix.mixing.mixture import Mixture
from solomix.mixing.recipe import Recipe, Stem
from solomix.mixing.transform import TransformFunction

CEILING = 0.99
LOUDNESS_ROUNDS = 8
ECHOES_UNTIL_S = {"dry": 0.0, "early": 0.05}


def audio_shape(recipe: Recipe) -> tuple[int, ...]:
    """Of the mixture, and of each stem. Mono has no axis for its channel."""
    channels = recipe.layout.num_channels
    return (recipe.num_samples,) if channels == 1 else (channels, recipe.num_samples)


def render(
    recipe: Recipe,
    bank: Bank,
    out: Sequence[np.ndarray] | None = None,
    transform: TransformFunction | None = None,
) -> Mixture:
    """Make a recipe's audio, in new arrays or in `out`: the mixture's, the stems', and each target's."""
    if recipe.rate_hz != bank.rate_hz:
        raise SolomixError(f"This recipe is for {recipe.rate_hz} Hz. Open the source at that rate.")
    if not (count := len(recipe.stems)):
        raise SolomixError("This recipe has no stems. Give it at least one.")
    excerpts = [excerpt_of(number, recipe, bank, transform) for number in range(count)]
    gains = _balanced_gains(excerpts, recipe, bank.block_samples)

    if out is None:
        rows = np.empty((1 + count * (1 + len(recipe.targets)), *audio_shape(recipe)), np.float32)
        out = rows[0], *[rows[first : first + count] for first in range(1, len(rows), count)]
    mixture, stems = out[0], out[1]
    for row, excerpt, gain in zip(stems, excerpts, gains, strict=True):
        _place(row, excerpt.audio, excerpt.onset, gain)
    mixture[:] = stems[0]
    for number in range(1, count):
        span = ..., slice(onset := excerpts[number].onset, onset + excerpts[number].audio.shape[-1])
        mixture[span] += stems[number][span]
    targets = {}
    for name, target in zip(recipe.targets, out[2:], strict=True):
        targets[name] = target
        for number, excerpt in enumerate(excerpts):
            _place(
                target[number], *received(excerpt.source, number, recipe, ECHOES_UNTIL_S[name]), gains[number]
            )
    from_clips = tuple([gain / excerpt.scale for gain, excerpt in zip(gains, excerpts, strict=True)])
    find_events = partial(events_of, recipe, [excerpt.source for excerpt in excerpts])
    return Mixture(mixture, stems, from_clips, recipe, find_events, **targets)


def _balanced_gains(excerpts: list[Excerpt], recipe: Recipe, size: int) -> list[float]:
    powers = [
        _power(excerpt.powers, stem, recipe) for stem, excerpt in zip(recipe.stems, excerpts, strict=True)
    ]
    gains = _gains(powers, excerpts, recipe, size)
    if recipe.measure != "lufs":
        return gains
    # Loudness ignores whatever is under -70 LUFS, so it depends on the gain that it sets.
    meters = [_loudness_meter(excerpt, recipe) for excerpt in excerpts]
    for _ in range(LOUDNESS_ROUNDS):
        trials = zip(meters, gains, powers, strict=True)
        powers = [10 ** (meter(gain) / 10) / gain**2 or power for meter, gain, power in trials]
        tried, gains = gains, _gains(powers, excerpts, recipe, size)
        if all(abs(old - new) <= 1e-3 * new for old, new in zip(tried, gains, strict=True)):
            break
    return gains


def _power(powers: np.ndarray, stem: Stem, recipe: Recipe) -> float:
    if recipe.measure == "window":
        power = float(powers.sum()) * levels.block_samples(recipe.rate_hz) / recipe.num_samples
    else:
        power = levels.active_power(powers)
    if not power:
        raise SolomixError(f"The recipe takes a silent stretch of the clip {stem.clip_id}. Choose another.")
    return power


def _loudness_meter(excerpt: Excerpt, recipe: Recipe) -> Callable[[float], float]:
    """From a gain to the stem's loudness in LUFS.

    Filtering the excerpt once is several times quicker than filtering the whole stem at each gain. The two
    differ by rounding, so the default scene keeps to the second, and its stored sets stay exact.
    """
    if recipe.meter_once:
        powers = loudness.placed_powers(excerpt.audio, excerpt.onset, recipe.num_samples, recipe.rate_hz)
        return lambda gain: loudness.gated_lufs(powers * gain**2)

    def meter(gain: float) -> float:
        _place(stem := np.empty(audio_shape(recipe), np.float32), excerpt.audio, excerpt.onset, gain)
        return loudness.loudness_lufs(stem, recipe.rate_hz)

    return meter


def _gains(powers: list[float], excerpts: list[Excerpt], recipe: Recipe, size: int) -> list[float]:
    gains, worst_peak = [], 0.0
    for stem, power, excerpt in zip(recipe.stems, powers, excerpts, strict=True):
        gains.append(10 ** ((recipe.base_dbfs + stem.level_db) / 20) / math.sqrt(power))
        worst_peak += gains[-1] * excerpt.peaks.item(excerpt.peaks.argmax())
    if worst_peak <= CEILING:
        return gains
    # Turn every stem down by the same amount, until their peaks in no block add up past the ceiling.
    total = np.zeros(-(-recipe.num_samples // size), np.float32)
    for excerpt, gain in zip(excerpts, gains, strict=True):
        first = excerpt.onset // size
        total[first : first + len(excerpt.peaks)] += excerpt.peaks * gain
    headroom = min(1.0, CEILING / total.item(total.argmax()))
    return [gain * headroom for gain in gains]


def _place(row: np.ndarray, audio: np.ndarray, onset: int, gain: float) -> None:
    end = onset + audio.shape[-1]
    as_bytes = row.view(np.uint8)  # bytes are cleared by memset, which is faster than filling floats
    as_bytes[..., : 4 * onset] = 0
    as_bytes[..., 4 * end :] = 0
    sounding = row[..., onset:end]
    sounding[:] = audio
    sounding *= gain
