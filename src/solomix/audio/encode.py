"""Write WAV files. libsndfile would put the date in them, and SciPy cannot write one piece by piece."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from solomix.io.atomic import atomic_path

MAX_RIFF_BYTES = 2**32 - 1  # a larger file is RF64 (EBU Tech 3306), with this in its 32-bit size fields


def write_wav(path: Path, audio: np.ndarray, rate_hz: int) -> None:
    """Write (samples,) or (channels, samples) atomically, in their own type."""
    header = _header(np.atleast_2d(audio).shape, audio.dtype, rate_hz)
    values = np.ascontiguousarray(audio.T, audio.dtype.newbyteorder("<")).reshape(-1)
    # A stem is often mostly silent. Zeros at its ends are skipped: they read as zeros, and need no disk.
    is_set = (values.view(f"u{values.itemsize}") != 0).tobytes()  # by bits, so that -0.0 is kept
    start, end = max(0, is_set.find(1)), is_set.rfind(1) + 1
    with atomic_path(path) as draft, draft.open("wb") as file:
        file.write(header)
        file.seek(len(header) + start * values.itemsize)
        file.write(values[start:end].data)
        file.truncate(len(header) + values.nbytes)


@contextmanager
def wav_writer(
    path: Path, shape: tuple[int, ...], dtype: np.dtype, rate_hz: int
) -> Iterator[Callable[[np.ndarray], object]]:
    """Yield a function that takes consecutive pieces, which together have `shape`: (channels, samples)."""
    with atomic_path(path) as draft, draft.open("wb") as file:
        file.write(_header(shape, dtype, rate_hz))
        yield lambda piece: file.write(np.ascontiguousarray(piece.T, dtype.newbyteorder("<")).data)


def _header(shape: tuple[int, ...], dtype: np.dtype, rate_hz: int) -> bytes:
    channels, num_samples = shape
    is_float, frame_bytes = dtype.kind == "f", channels * dtype.itemsize
    form = (3 if is_float else 1, channels, rate_hz, rate_hz * frame_bytes, frame_bytes, 8 * dtype.itemsize)
    chunks = struct.pack("<4sIHHIIHH", b"fmt ", 18 if is_float else 16, *form)
    if is_float:
        chunks += struct.pack("<H4sII", 0, b"fact", 4, min(num_samples, MAX_RIFF_BYTES))
    data_bytes = num_samples * frame_bytes
    if (riff_bytes := 12 + len(chunks) + data_bytes) < MAX_RIFF_BYTES:
        return (
            struct.pack("<4sI4s", b"RIFF", riff_bytes, b"WAVE")
            + chunks
            + struct.pack("<4sI", b"data", data_bytes)
        )
    sizes = struct.pack("<4sIQQQI", b"ds64", 28, riff_bytes + 36, data_bytes, num_samples, 0)
    return b"RF64\xff\xff\xff\xffWAVE" + sizes + chunks + b"data\xff\xff\xff\xff"
