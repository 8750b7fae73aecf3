"""The sounds that a voter hears. All three of an item have one rate, length, format and loudness."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from solomix.audio import levels
from solomix.audio.encode import write_wav
from solomix.audio.loudness import gated_lufs, weighted_powers
from solomix.engine.progress import progress_bar
from solomix.listening.items import Item, cut_alike
from solomix.listening.picking import Picker
from solomix.listening.study import SOUNDS, sound_name
from solomix.listening.systems import System
from solomix.messages import log

LOUDNESS_LUFS = -23.0
CEILING = 0.89  # -1 dBFS leaves room for the browser's resampling


def write_sounds(
    folder: Path, items: Sequence[Item], systems: Sequence[System], picker: Picker, rate_hz: int
) -> None:
    """Write the sounds of those items that `folder` lacks."""
    files = [[folder / sound_name(number, sound) for sound in SOUNDS] for number in range(1, len(items) + 1)]
    pending = [
        (item, paths) for item, paths in zip(items, files, strict=True) if not all(map(Path.exists, paths))
    ]
    num_same, num_silent = 0, np.zeros(len(systems), int)
    with progress_bar("Preparing items", len(pending)) as advance:
        for item, paths in pending:
            original = item.read(rate_hz)
            played = [_played_output(system, item, original, picker, rate_hz) for system in systems]
            sounds = matched(list(cut_alike([original, *played])), rate_hz)
            num_same += np.array_equal(sounds[1], sounds[2])
            num_silent += [not sound.any() for sound in sounds[1:]]
            for path, sound in zip(paths, sounds, strict=True):
                write_wav(path, sound, rate_hz)
            advance(1)
    if num_same:
        log.warning(f"The two systems give the very same sound for {num_same:,} of the items.")
    for system, count in zip(systems, num_silent, strict=True):
        if count:
            log.warning(
                f"{system.location} gives silence for {count:,} of the items. Voters will hear silence."
            )


def matched(sounds: Sequence[np.ndarray], rate_hz: int) -> list[np.ndarray]:
    """16-bit sounds of one loudness. If one would clip, all are turned down together."""
    # Silence is judged against the original, which comes first, since a float file has no noise floor.
    scale = levels.peak(sounds[0]) or 1.0
    even = [
        np.zeros_like(sound) if levels.is_silent(sound / scale) else _at_loudness(sound, rate_hz)
        for sound in sounds
    ]
    gain = CEILING / max(CEILING, *map(levels.peak, even))
    return [np.round(sound * gain * 32767).astype(np.int16) for sound in even]


def _at_loudness(sound: np.ndarray, rate_hz: int) -> np.ndarray:
    sound = sound / levels.peak(sound)
    powers, gain = weighted_powers(sound, rate_hz), 1.0
    for _ in range(2):  # the meter's gate is at a fixed level, so a gain can change what it counts
        if np.isfinite(lufs := gated_lufs(powers * gain**2)):
            gain *= 10 ** ((LOUDNESS_LUFS - lufs) / 20)
    return sound * gain


def _played_output(
    system: System, item: Item, original: np.ndarray, picker: Picker, rate_hz: int
) -> np.ndarray:
    outputs = system.outputs(item, original, rate_hz)
    if len(outputs) == 1:
        return outputs[0]
    reference = None
    if item.reference:
        alike = cut_alike([*outputs, item.read_beside(item.reference, len(original), rate_hz)])
        outputs, reference = alike[:-1], alike[-1]
    return outputs[picker.pick(outputs, rate_hz, item.target, reference)]
