"""Write audio files."""

from pathlib import Path

import numpy as np
from scipy.io import wavfile

from solomix.io.atomic import atomic_path


def write_wav(path: Path, audio: np.ndarray, rate_hz: int) -> None:
    """Write (samples,) or (channels, samples) atomically, in their own type."""
    with atomic_path(path) as draft:
        wavfile.write(draft, rate_hz, audio.T)
