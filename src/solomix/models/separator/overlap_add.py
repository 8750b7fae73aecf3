"""Separate audio of any length a chunk at a time, and keep each source in its place from chunk to chunk."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import scipy  # which imports scipy.optimize on first use

from solomix.audio.spectrogram import mel_power

OVERLAP_SHARE = 0.25
TIMBRE_BANDS = 32
TIMBRE_WEIGHT = 0.01  # so that timbre decides only for sources that are nearly silent in the overlap
UNLIKE = 0.5  # a source less like a place's earlier sound than this would rather take an empty place
TINY = 1e-30


def overlap_add(
    pieces: Iterable[np.ndarray], separate: Callable[[np.ndarray], np.ndarray], chunk_samples: int
) -> Iterator[np.ndarray]:
    """Consecutive (samples, channels) pieces in, consecutive (outputs, samples, channels) pieces out."""
    overlap = max(1, int(chunk_samples * OVERLAP_SHARE))
    hop = chunk_samples - overlap
    fade_in = np.sin(np.pi / 2 * (np.arange(overlap, dtype=np.float32) + 0.5) / overlap)[:, None] ** 2
    tail, earlier = None, np.zeros(())
    for chunk, is_last in _chunks(pieces, chunk_samples, hop):
        outputs = np.array(separate(chunk))
        if len(outputs) > 1 and not (tail is None and is_last):
            timbres = np.stack([_timbre(output) for output in outputs])
            order = np.arange(len(outputs)) if tail is None else _order(tail, outputs, earlier, timbres)
            outputs, earlier = outputs[order], earlier + timbres[order]
        if tail is not None:
            # A cross-fade, written so that it rounds no sample on which the two chunks agree.
            outputs[:, :overlap] = tail + fade_in * (outputs[:, :overlap] - tail)
        tail = outputs[:, hop:].copy()
        yield outputs if is_last else outputs[:, :hop]


def _chunks(pieces: Iterable[np.ndarray], size: int, hop: int) -> Iterator[tuple[np.ndarray, bool]]:
    """Each chunk, and whether it is the last, which is longer than the overlap unless it is the only one."""
    held = np.zeros((0, 1), np.float32)
    for piece in pieces:
        held = np.concatenate([held, piece]) if len(held) else piece
        while len(held) > size:
            yield held[:size], False
            held = held[hop:]
    yield held, True


def _timbre(audio: np.ndarray) -> np.ndarray:
    return np.sum([mel_power(channel, TIMBRE_BANDS).sum(0, np.float64) for channel in audio.T], axis=0)


def _order(tail: np.ndarray, outputs: np.ndarray, earlier: np.ndarray, timbres: np.ndarray) -> np.ndarray:
    """For each place, the output that carries on from it: by waveform, or after a pause by timbre."""
    agreement = np.einsum("psc,osc->po", tail, outputs[:, : tail.shape[1]], dtype=np.float64)
    agreement /= np.einsum("osc,osc", outputs, outputs, dtype=np.float64) + TINY
    before, now = np.sqrt(earlier / (earlier.sum() + TINY)), np.sqrt(timbres / (timbres.sum() + TINY))
    likeness = before @ now.T - UNLIKE * np.outer(np.linalg.norm(before, axis=1), np.linalg.norm(now, axis=1))
    return scipy.optimize.linear_sum_assignment(agreement + TIMBRE_WEIGHT * likeness, maximize=True)[1]
