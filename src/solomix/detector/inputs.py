"""The detector's input: the same in training and in use, and the same however the sound was saved."""

import numpy as np

from solomix.audio import levels, spectrogram

BANDS = 64
HOPS_PER_FRAME = 4  # the network gives a score every 80 ms
FRAME_SAMPLES = HOPS_PER_FRAME * spectrogram.HOP_SAMPLES
FRAME_S = FRAME_SAMPLES / spectrogram.RATE_HZ


def trimmed_span(audio: np.ndarray) -> slice:
    """The audio without the silence around it, which may rest at a constant offset."""
    return levels.sounding_span(audio - levels.resting_level(audio))


def band_power(audio: np.ndarray) -> np.ndarray:
    """(hops, BANDS), filled with silence to a whole number of frames."""
    return spectrogram.mel_power(levels.as_blocks(audio - audio.mean(), FRAME_SAMPLES).ravel(), BANDS)
