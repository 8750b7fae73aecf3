"""Cut a stream of audio into chunks of one length."""

from collections.abc import Iterable, Iterator

import numpy as np


def in_chunks(pieces: Iterable[np.ndarray], num_samples: int) -> Iterator[np.ndarray]:
    """Time is the last axis. The last chunk may be shorter, and is never empty."""
    held = np.zeros(0, np.float32)
    for piece in pieces:
        held = np.concatenate([held, piece], axis=-1) if held.size else piece
        while held.shape[-1] >= num_samples:
            yield held[..., :num_samples]
            held = held[..., num_samples:]
    if held.size:
        yield held
