"""Embeddings as a run stores them, in half precision, and the search for like sounds."""

import numpy as np
import polars as pl

STORED = np.dtype("<f2")
ROWS_AT_ONCE = 20_000


def as_bytes(embedding: np.ndarray) -> bytes:
    return embedding.astype(STORED).tobytes()


def as_matrix(stored: pl.Series) -> np.ndarray:
    """(rows, width). A null gives a row of NaN."""
    width = (
        int(stored.bin.size().to_numpy()[stored.is_not_null().to_numpy()].max(initial=0)) // STORED.itemsize
    )
    matrix = np.empty((len(stored), width), STORED)
    stored = stored.fill_null(as_bytes(np.full(width, np.nan)))
    for start in range(0, len(stored) if width else 0, ROWS_AT_ONCE):
        part = b"".join(stored.slice(start, ROWS_AT_ONCE))
        matrix[start : start + ROWS_AT_ONCE] = np.frombuffer(part, STORED).reshape(-1, width)
    return matrix


def similarities(embeddings: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Cosines about the corpus's mean, since a detector's embeddings all lean one way."""
    centre, starts = centre_of(embeddings), range(0, len(embeddings), ROWS_AT_ONCE)
    return np.concat([cosines(embeddings[at : at + ROWS_AT_ONCE], wanted, centre) for at in starts])


def centre_of(embeddings: np.ndarray) -> np.ndarray:
    """A few clips' own mean would set them against each other, so it is drawn towards the origin."""
    return embeddings.sum(axis=0, dtype=np.float32) / (len(embeddings) + 1)


def cosines(ones: np.ndarray, others: np.ndarray, centre: np.ndarray) -> np.ndarray:
    ones, others = ones - centre, others - centre
    lengths = np.linalg.norm(ones, axis=-1) * np.linalg.norm(others, axis=-1)
    return np.sum(ones * others, axis=-1) / lengths.clip(1e-12)
