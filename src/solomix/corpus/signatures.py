"""A compact summary of a clip's sound, by which its copies are found: about 300 bytes a second.

A signature is a list of landmarks. A landmark is a moment at which one frequency band is louder than in the
160 ms on either side, so a copy has it at the same point of the sound wherever the copy starts. Its 64 bits
are signs of the fine detail of the log spectrogram around it. Gain and filters add a constant to each
frequency, which the bits ignore. Two takes of one source differ in this detail, and so in half of the bits.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np

SIGNATURE_VERSION = 1
SIGNATURE_RATE_HZ = 16_000
LANDMARK = np.dtype([("place", "<u4"), ("bits", "<u8")])  # place is tick * PLACES_PER_TICK + band
PLACES_PER_TICK = 16
TICKS_PER_FRAME = 4
FRAME_SAMPLES, HOP_SAMPLES = 1024, 256
TICK_S = HOP_SAMPLES / TICKS_PER_FRAME / SIGNATURE_RATE_HZ

# Bands of 24 cells cover 60 Hz to 6.8 kHz. Each row is: first FFT bin, end bin, bins in a cell.
BAND_BINS = ((4, 148, 1), (148, 244, 2), (244, 436, 8))
# Two more bands, to 800 Hz, are those of the waveform's sign alone, which clipping leaves as it was.
SIGN_BINS, SIGN_DECIMATION = slice(4, 52), 8
SOUND_BANDS, BAND_COUNT, BAND_CELLS = 9, 11, 24
PEAK_FRAMES = 10
PATCH_FRAMES = np.array([-4, -2, 0, 2, 4])
PATCH_FLOOR = 0.1  # of the patch's largest cell; it hides the quiet cells, which codecs change most
MIN_DETAIL = 0.07  # a click's smooth spectrum has less, and its bits would be those of any click
MIN_LEVEL = 1e-3  # of the clip's loudest landmark: 60 dB
SAMPLES_AT_ONCE = 1 << 17


class Signer:
    """Takes mono audio at SIGNATURE_RATE_HZ in pieces of any size, which do not affect the result."""

    def __init__(self) -> None:
        self._pieces = [np.zeros(FRAME_SAMPLES, np.float32)]
        self._held_samples = 0
        self._frames = np.zeros((PEAK_FRAMES, BAND_COUNT, BAND_CELLS), np.float32)
        self._first_frame = 0
        self._landmarks: list[np.ndarray] = []
        self._levels: list[np.ndarray] = []

    def add(self, audio: np.ndarray) -> None:
        for start in range(0, len(audio), SAMPLES_AT_ONCE):
            if self._held_samples >= SAMPLES_AT_ONCE:
                self._advance(silent_frames=0)
            self._pieces.append(audio[start : start + SAMPLES_AT_ONCE].astype(np.float32))
            self._held_samples += len(self._pieces[-1])

    def finish(self) -> bytes:
        """The signature: LANDMARK records in order of time. It is empty for silence."""
        self._pieces.append(np.zeros(FRAME_SAMPLES, np.float32))
        self._advance(silent_frames=PEAK_FRAMES)
        landmarks, levels = np.concat(self._landmarks), np.concat(self._levels)
        landmarks = landmarks[levels > MIN_LEVEL * levels.max(initial=0)]
        return landmarks[np.argsort(landmarks["place"], kind="stable")].tobytes()

    def _advance(self, silent_frames: int) -> None:
        """Find the landmarks in all frames that have PEAK_FRAMES of context on both sides."""
        audio = np.concat(self._pieces)
        new = _band_spectrogram(audio)
        self._pieces, self._held_samples = [audio[len(new) * HOP_SAMPLES :]], 0
        frames = np.concat([self._frames, new, np.zeros((silent_frames, *new.shape[1:]), np.float32)])
        landmarks, levels = _landmarks(frames, self._first_frame)
        self._landmarks.append(landmarks)
        self._levels.append(levels)
        self._frames = frames[-2 * PEAK_FRAMES :]
        self._first_frame += len(frames) - len(self._frames)


def signature(pieces: Iterable[np.ndarray]) -> bytes:
    signer = Signer()
    for piece in pieces:
        signer.add(piece)
    return signer.finish()


def _band_spectrogram(audio: np.ndarray) -> np.ndarray:
    """Magnitudes, as (frames, bands, cells)."""
    bins = np.abs(_spectra(audio, decimation=1)[:, : BAND_BINS[-1][1]])
    cells = [sum(bins[:, first + at : end : step] for at in range(step)) for first, end, step in BAND_BINS]
    signs = np.sign(audio[: len(audio) // SIGN_DECIMATION * SIGN_DECIMATION]).reshape(-1, SIGN_DECIMATION)
    cells.append(
        np.abs(_spectra(signs @ np.ones(SIGN_DECIMATION, np.float32), SIGN_DECIMATION)[:, SIGN_BINS])
    )
    return np.concat(cells, axis=1).reshape(-1, BAND_COUNT, BAND_CELLS)


def _spectra(audio: np.ndarray, decimation: int) -> np.ndarray:
    from scipy.fft import rfft

    window = _window(FRAME_SAMPLES // decimation)
    return rfft(
        np.lib.stride_tricks.sliding_window_view(audio, len(window))[:: HOP_SAMPLES // decimation] * window
    )


def _landmarks(frames: np.ndarray, first_frame: int) -> tuple[np.ndarray, np.ndarray]:
    from scipy.ndimage import maximum_filter1d

    level = np.einsum("ijk->ij", frames)
    is_peak = (level == maximum_filter1d(level, 2 * PEAK_FRAMES + 1, axis=0)) & (level > 0)
    is_peak[1:] &= level[1:] > level[:-1]  # a plateau counts once
    frame, band = np.nonzero(is_peak[PEAK_FRAMES:-PEAK_FRAMES])
    frame += PEAK_FRAMES
    # A copy's frames fall elsewhere, so the peak is placed between frames by a parabola.
    before, peak, after = (level[frame + step, band] for step in (-1, 0, 1))
    shift = (before - after) / (2 * ((before - peak) + (after - peak)))
    rows, weight = (frame - (shift < 0))[:, None] + PATCH_FRAMES, (shift % 1)[:, None, None]
    patches = frames[rows, band[:, None]] * (1 - weight) + frames[rows + 1, band[:, None]] * weight
    patches = patches.reshape(-1, len(PATCH_FRAMES) * BAND_CELLS)
    detail = np.log(patches / patches.max(axis=1, keepdims=True) + np.float32(PATCH_FLOOR)) @ _detail_basis()

    landmarks = np.empty(len(frame), LANDMARK)
    ticks = (first_frame + frame) * TICKS_PER_FRAME + np.rint(shift * TICKS_PER_FRAME).astype(int)
    landmarks["place"] = ticks * PLACES_PER_TICK + band
    landmarks["bits"] = np.packbits(detail > 0, axis=1).view("<u8")[:, 0]
    has_detail = np.abs(detail).mean(axis=1) > MIN_DETAIL
    # The sign has no level of its own, so its landmarks take that of the loudest band.
    levels = np.where(band < SOUND_BANDS, peak, level[frame, :SOUND_BANDS].max(axis=1))
    return landmarks[has_detail], levels[has_detail]


@cache
def _window(size: int) -> np.ndarray:
    return np.hanning(size).astype(np.float32)


@cache
def _detail_basis() -> np.ndarray:
    """64 terms of a patch's 2-D cosine transform, none of them constant in time or smooth in frequency."""
    from scipy.fft import dct

    in_time, in_frequency = (
        dct(np.eye(size), axis=0, norm="ortho") for size in (len(PATCH_FRAMES), BAND_CELLS)
    )
    return np.kron(in_time[1:], in_frequency[2:18]).T.astype(np.float32)
