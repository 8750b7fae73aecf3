"""Find copies of one sound that differ in level, sample rate, codec or the silence around them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from solomix.engine.local import in_batches, map_batches

if TYPE_CHECKING:
    from solomix.corpus.bank import Bank

SKETCH_RATE_HZ = 16_000
FRAME_SAMPLES = 1024
HOP_SAMPLES = 128
FRAMES_AT_ONCE = 2048
# At 16 kHz, 125 to 3,125 Hz: what is left after an 8 kHz rate or a thrifty codec.
BINS = slice(8, 200)
BAND_COUNT = 12
MOMENT_COUNT = 16
DETAIL_SIZE = BINS.stop - BINS.start
SKETCH_SIZE = DETAIL_SIZE + BAND_COUNT * MOMENT_COUNT
MIN_SPREAD_FRAMES = 6  # keeps a click's moments over a frame apart
FLOOR = 1e-2
MIN_SIMILARITY = 0.85

SEARCH_ROUNDS = 48
CODE_BITS = 256
MAX_DIFFERING_BITS = 60


def copies_in(bank: "Bank", workers: int | None = None) -> np.ndarray:
    """A group number for each clip of a bank at SKETCH_RATE_HZ, shared by copies of one sound."""
    return duplicate_groups(sketches_of(bank, workers))


def sketches_of(bank: "Bank", workers: int | None = None) -> np.ndarray:
    sketches = np.empty((len(bank.clip_ids), SKETCH_SIZE), np.float32)

    def fill(rows: Sequence[int]) -> None:
        for row in rows:
            sketches[row] = sketch(bank.audio(row))

    list(map_batches(fill, in_batches(range(len(sketches)), 64), "Finding copies", workers, threads=True))
    return sketches


def sketch(audio: np.ndarray) -> np.ndarray:
    """Summarise mono 16 kHz audio as a unit vector of SKETCH_SIZE numbers. Silence gives zeros.

    One half is the fine detail of the spectrum, which tells notes and resonances apart. The other is how
    the spectrum changes, which tells apart two takes of one source.
    """
    peak = float(np.abs(audio).max(initial=0))
    power = _spectrogram(audio / peak) if 0 < peak < np.inf else np.zeros(0)
    if not power.any():
        return np.zeros(SKETCH_SIZE, np.float32)
    return _unit(np.concat([_unit(_spectral_detail(power)), _unit(_changes(power))])).astype(np.float32)


def duplicate_groups(sketches: np.ndarray) -> np.ndarray:
    """A group number for each row of `sketches` (clips, SKETCH_SIZE). Copies share one; silent clips do not.

    Similar sketches fall on the same side of most random planes. So each round sorts the clips by 32
    such sides and compares only neighbours, which takes n log n time.
    """
    sketches = np.asarray(sketches, np.float32).reshape(-1, SKETCH_SIZE)
    random = np.random.default_rng(0)
    planes = random.standard_normal((SKETCH_SIZE, CODE_BITS), np.float32)
    rows = np.flatnonzero(sketches.any(axis=1))
    blocks = np.array_split(rows, len(rows) // 10_000 + 1)
    codes = np.concat([np.packbits(sketches[block] @ planes > 0, axis=1) for block in blocks])
    groups = np.arange(len(sketches))
    for _ in range(SEARCH_ROUNDS):
        keys = codes.take(random.choice(codes.shape[1], 4, replace=False), axis=1).view(np.uint32)[:, 0]
        order = np.argsort(keys, kind="stable")
        words = codes.take(order, axis=0).view(np.uint64)
        for gap in (1, 2):
            near = np.flatnonzero(
                np.bitwise_count(words[gap:] ^ words[:-gap]).sum(axis=1) <= MAX_DIFFERING_BITS
            )
            left, right = rows[order[near]], rows[order[near + gap]]
            is_new = groups[left] != groups[right]
            left, right = left[is_new], right[is_new]
            is_copy = np.vecdot(sketches[left], sketches[right]) >= MIN_SIMILARITY
            if is_copy.any():
                groups = connected_groups(len(groups), groups[left[is_copy]], groups[right[is_copy]])[groups]
    return groups


def connected_groups(count: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A group number for each of `count` items, shared by those that the pairs (left, right) link."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(left), bool), (left, right)), shape=(count, count))
    return csgraph.connected_components(links, directed=False)[1]


def _spectrogram(audio: np.ndarray) -> np.ndarray:
    """Power as (frames, bins). Padding makes an edge look the same with or without silence past it."""
    from scipy.fft import rfft

    frames = np.lib.stride_tricks.sliding_window_view(np.pad(audio, FRAME_SAMPLES), FRAME_SAMPLES)[
        ::HOP_SAMPLES
    ]
    window = np.hanning(FRAME_SAMPLES).astype(np.float32)
    blocks = (frames[start : start + FRAMES_AT_ONCE] for start in range(0, len(frames), FRAMES_AT_ONCE))
    return np.concat([np.abs(rfft(block * window)[:, BINS]) ** 2 for block in blocks])


def _spectral_detail(power: np.ndarray) -> np.ndarray:
    from scipy.ndimage import uniform_filter1d

    level = _log_level(power.sum(axis=0))
    return level - uniform_filter1d(level, 5)


def _changes(power: np.ndarray) -> np.ndarray:
    # Time is measured from the centre of the energy, in units of its spread. Silence moves neither.
    energy = power.sum(axis=1, dtype=float)
    time = np.arange(len(power)) - np.average(np.arange(len(power)), weights=energy)
    time /= np.sqrt(np.average(time**2, weights=energy) + MIN_SPREAD_FRAMES**2)
    moments, step = np.linspace(-1.5, 1.5, MOMENT_COUNT, retstep=True)
    weights = np.maximum(0, 1 - np.abs(time - moments[:, None]) / step)
    level = _log_level(weights @ power.reshape(len(power), BAND_COUNT, -1).sum(axis=2))
    # What remains without the envelope and the mean spectrum belongs to this take alone.
    return (level - level.mean(axis=0) - level.mean(axis=1, keepdims=True) + level.mean()).ravel()


def _log_level(power: np.ndarray) -> np.ndarray:
    """The floor hides the quiet parts, which codecs change most."""
    return np.log(power / (power.mean() + 1e-30) + FLOOR)


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) + 1e-30)
