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
        rows = np.empty((1 + count, *audio_shape(recipe)), np.float32)
        out = rows[0], rows[1:], *[np.empty_like(rows[1:]) for _ in recipe.targets]
    mixture, stems = out[0], out[1]
    for row, excerpt, gain in zip(stems, excerpts, gains, strict=True):
        _place(row, excerpt.audio, excerpt.onset, gain)
    if count == 1:
        mixture[:] = stems[0]
    else:
        np.add(stems[0], stems[1], out=mixture)
    for number in range(2, count):
        span = ..., slice(onset := excerpts[number].onset, onset + excerpts[number].audio.shape[-1])
        mixture[span] += stems[number][span]
    from_clips = tuple([gain / excerpt.scale for gain, excerpt in zip(gains, excerpts, strict=True)])
    sources = [excerpt.source for excerpt in excerpts]
    made = Mixture(mixture, stems, from_clips, recipe, partial(events_of, recipe, sources))
    for at, name in enumerate(recipe.targets, 2):
        setattr(made, name, out[at])
        for number, row in enumerate(out[at]):
            _place(row, *received(sources[number], number, recipe, ECHOES_UNTIL_S[name]), gains[number])
    return made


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
    if audio.dtype == np.float32:
        np.multiply(audio, gain, out=sounding)
    else:
        sounding[:] = audio
        sounding *= gain
