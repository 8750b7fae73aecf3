"""Change a sound's pitch and its length independently."""

import math
from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
import soxr

from solomix.audio import levels
from solomix.audio.effects import Effect

HOP_S = 0.04
CROSSFADE_S = 0.012
SEARCH_S = 0.02  # holds a whole period of any pitch from 50 Hz up
ATTACK_POWER_RATIO = 6.0
MAX_DRIFT_HOPS = 4  # how far from its time a piece may be taken for the sake of an attack


@dataclass(frozen=True)
class Shift(Effect):
    """Raise the pitch by `semitones`, and make the sound `stretch` times as long."""

    semitones: float = 0.0
    stretch: float = 1.0

    def apply(self, audio: np.ndarray, rate_hz: int) -> np.ndarray:
        ratio, wanted = 2 ** (self.semitones / 12), self.length_after(len(audio))
        audio = _stretched(audio, math.ceil(wanted * ratio) + 1, rate_hz)
        if self.semitones:
            audio = soxr.resample(audio, rate_hz * ratio, rate_hz, "MQ")
        return audio[:wanted]

    def length_after(self, num_samples: int) -> int:
        return max(1, round(num_samples * self.stretch))


def _stretched(audio: np.ndarray, num_samples: int, rate_hz: int) -> np.ndarray:
    """Waveform-similarity overlap-add (WSOLA): join pieces of the sound where their waves are in step."""
    hop, fade, search = (round(seconds * rate_hz) for seconds in (HOP_S, CROSSFADE_S, SEARCH_S))
    count = -(-num_samples // hop)
    padded = np.concatenate([audio, np.zeros(hop + fade + search, np.float32)])
    last = max(0, len(audio) - hop - search)
    lowest = np.arange(count) * (hop * len(audio) / num_samples) - search / 2
    starts = _piece_starts(padded, lowest.clip(0, last).astype(int).tolist(), hop, fade, search)
    pieces = np.lib.stride_tricks.sliding_window_view(padded, hop + fade)[starts]
    rise = (np.arange(fade, dtype=np.float32) + 0.5) / fade
    pieces[1:, :fade] = pieces[1:, :fade] * rise + pieces[:-1, hop:] * rise[::-1]
    joined = pieces[:, :hop].ravel()[:num_samples]
    if not joined[:-1].any():  # the only sound lay in the last moments, which shortening left out
        ending = np.trim_zeros(audio)[:num_samples]
        joined[max(0, num_samples - len(ending) - fade) :][: len(ending)] = ending
    return joined


def _piece_starts(audio: np.ndarray, lowest: list[int], hop: int, fade: int, search: int) -> list[int]:
    """Start each piece where it is most like what follows the piece before. Play each attack once."""
    attacks = _attacks(audio, fade)
    # For whole-numbered samples these sums are exact, so every machine makes the same choices.
    exact = audio.astype(np.float64)
    starts, latest, drift = [0], len(audio) - hop - fade, MAX_DRIFT_HOPS * hop
    for low in lowest[1:]:
        follows = min(starts[-1] + hop, latest)
        coming = bisect_right(attacks, follows - fade)
        attack = attacks[coming] if coming < len(attacks) else len(audio) + fade
        if attack < follows + fade and abs(follows - low) < drift:  # a cross-fade would soften it
            starts.append(follows)
            continue
        if coming and low < (played := attacks[coming - 1] + fade) < low + drift:  # do not repeat one
            low = min(played, latest - search)
        near, wanted = exact[low : low + search + fade], exact[follows : follows + fade]
        energies = np.square(near).cumsum()
        distances = energies[fade:] - energies[:-fade] - 2 * np.correlate(near[1:], wanted)
        start = low + 1 + int(distances.argmin())
        starts.append(attack - fade if start - drift < attack - fade < start else start)  # nor skip one
    return starts


def _attacks(audio: np.ndarray, size: int) -> list[int]:
    """The first sample of each audible block that is much louder than the three before it."""
    powers = levels.block_powers(audio, size)
    before = np.maximum(np.maximum(powers[:-3], powers[1:-2]), powers[2:-1])
    is_attack = (powers[3:] > ATTACK_POWER_RATIO * before) & (powers[3:] > powers.max() / 1_000)
    return ((np.flatnonzero(is_attack) + 3) * size).tolist()
