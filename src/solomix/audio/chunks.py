"""Cut a stream of audio into chunks of one length."""

from collections.abc import Iterable, Iterator

import numpy as np


def in_chunks(pieces: Iterable[np.ndarray], num_samples: int) -> Iterator[np.ndarray]:
    """The last chunk may be shorter, and is never empty."""
    held = np.zeros(0, np.float32)
    for piece in pieces:
        held = np.concatenate([held, piece]) if len(held) else piece
        while len(held) >= num_samples:
            yield held[:num_samples]
            held = held[num_samples:]
    if len(held):
        yield held
