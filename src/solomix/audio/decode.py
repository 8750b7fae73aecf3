"""Any audio or video file, as float32 at the rate asked for. Times are those that a player shows."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr

from solomix.audio.blocks import BLOCK_VALUES, Block, Polarity, channel_products, in_whole_cells, mix_down
from solomix.audio.recording import check_rate, open_recording
from solomix.errors import SolomixError

# Raise this when a change alters any file's samples, so that what was computed from them is made again.
DECODER_VERSION = 2
MIN_IN_BAND_SHARE = 0.01  # of a sound's power

OnBlock = Callable[[np.ndarray, int], None]
Piece = tuple[np.ndarray, int]  # (frames,) or (frames, channels), and their rate in Hz


class DecodeError(SolomixError):
    """A file that holds no usable audio. `reason` omits the file's name, for tables that give it."""

    def __init__(self, path: str | Path, reason: str) -> None:
        super().__init__(path, reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.reason}"


class OutOfBand(DecodeError):
    """A sound, such as a bat's call, that is too high for the rate asked for."""

    def __init__(self, path: str | Path, reason: str, duration_s: float = 0.0) -> None:
        super().__init__(path, reason)
        self.duration_s = duration_s


def read_audio(
    path: str | Path,
    rate_hz: int,
    start_s: float | None = None,
    end_s: float | None = None,
    *,
    keep_channels: bool = False,
    in_band: bool = False,
    on_block: OnBlock | None = None,
) -> np.ndarray:
    """All of `stream_audio` in one array: (samples,), or with `keep_channels` (channels, samples)."""
    pieces = list(
        stream_audio(
            path, rate_hz, start_s, end_s, keep_channels=keep_channels, in_band=in_band, on_block=on_block
        )
    )
    if not pieces:
        return np.zeros((file_format(path)[1], 0) if keep_channels else 0, np.float32)
    return np.concatenate(pieces, axis=-1)


def stream_audio(
    path: str | Path,
    rate_hz: int,
    start_s: float | None = None,
    end_s: float | None = None,
    *,
    keep_channels: bool = False,
    in_band: bool = False,
    on_block: OnBlock | None = None,
    on_cut_off: Callable[[float], None] | None = None,
) -> Iterator[np.ndarray]:
    """Yield consecutive pieces, so that a recording of any length needs little memory.

    `path` is any clip's: a file, a URL or a member of a shard. A failing network raises StorageError.
    Pieces are mono, or with `keep_channels` (channels, samples), with the channels that the file starts with.
    With `in_band`, the stream ends in OutOfBand if `rate_hz` was too low to hold the sound.
    `on_block` is shown the file's own samples, as (frames, channels), and their rate.
    `on_cut_off` is given the time at which the file breaks off, if it does so within the stretch.
    """
    start_s = start_s or 0.0
    own, kept = _Power(), _Power()
    with decoding(path), open_recording(str(path), start_s) as recording:

        def pieces() -> Iterator[Piece]:
            channels = recording.form()[1] if keep_channels else None
            for block in recording.blocks(start_s, end_s):
                wanted = block.within(start_s, end_s)
                if not len(samples := block.samples[wanted]):
                    continue
                if samples.shape[1] == channels:
                    channel_products(piece := samples)
                else:
                    piece = mix_down(block, recording.polarity() if samples.shape[1] > 1 else None)[wanted]
                    piece = np.repeat(piece[:, None], channels, axis=1) if channels else piece
                if on_block:
                    on_block(samples, block.rate_hz)
                if in_band and (block.rate_hz > rate_hz or own.duration_s):
                    own.add(piece, block.rate_hz)
                yield piece, block.rate_hz

        for piece in _resampled(pieces(), rate_hz):
            if own.duration_s:
                kept.add(piece, rate_hz)
            yield piece.T
        cut_off_s = recording.known.cut_off_s
        if on_cut_off and cut_off_s is not None and start_s <= cut_off_s < (end_s or math.inf):
            on_cut_off(cut_off_s)
    if kept.duration_s and kept.varying < MIN_IN_BAND_SHARE * own.varying:
        reason = (
            f"has over {1 - MIN_IN_BAND_SHARE:.0%} of its sound above {rate_hz // 2:,} Hz, the most that "
            f"audio at {rate_hz:,} Hz can hold; slow it down to bring it into range"
        )
        raise OutOfBand(path, reason, kept.duration_s)


def file_format(path: str | Path) -> tuple[int, int]:
    """The rate in Hz and the number of channels that a file starts with."""
    with decoding(path), open_recording(str(path), math.inf) as recording:
        return recording.form()


def file_rate_hz(path: str | Path) -> int:
    return file_format(path)[0]


def file_duration_s(path: str | Path) -> float:
    """As long as `read_audio` finds it. Only a file that FFmpeg reads has to be decoded for this."""
    with decoding(path), open_recording(str(path), math.inf) as recording:
        return recording.duration_s()


@contextmanager
def decoding(path: str | Path) -> Iterator[None]:
    """Turn what is wrong with a file into a DecodeError."""
    try:
        yield
    except ValueError as error:
        raise DecodeError(path, str(error)) from error
    except OSError as error:
        raise DecodeError(
            path, f"cannot be opened ({error.strerror}); check the path and its permissions"
        ) from error


def stream_array(
    audio: np.ndarray, source_hz: int, rate_hz: int, *, keep_channels: bool = False
) -> Iterator[np.ndarray]:
    """Like `stream_audio`, for samples in memory. Of two axes, the longer is time."""
    if audio.ndim not in (1, 2) or audio.dtype.kind not in "fiu":
        raise SolomixError(
            f"Audio must be numbers on one or two axes, not {audio.dtype} of shape {audio.shape}."
        )
    frames = audio[:, None] if audio.ndim == 1 else audio.T if audio.shape[0] < audio.shape[1] else audio
    # No PCM is wider than 32 bits; wider integers come from lists, which nearly always hold 16-bit values.
    bits = 0 if audio.dtype.kind == "f" else 8 * audio.itemsize if audio.itemsize <= 4 else 16
    scale, centre = (2.0 ** (1 - bits), audio.dtype.kind == "u") if bits else (1.0, False)
    step = max(1, BLOCK_VALUES // max(1, frames.shape[1]))

    def pieces() -> Iterator[Piece]:
        polarity = None
        for block in in_whole_cells(
            Block(frames[at : at + step].astype(np.float32) * scale - centre, source_hz, at)
            for at in range(0, len(frames) if frames.size else 0, step)
        ):
            polarity = polarity or Polarity.of(block.samples)
            yield block.samples if keep_channels else mix_down(block, polarity), source_hz

    with decoding("The array"):
        check_rate(source_hz)
        yield from (piece.T for piece in _resampled(pieces(), rate_hz))


def _resampled(pieces: Iterable[Piece], rate_hz: int) -> Iterator[np.ndarray]:
    for (source_hz, shape), run in itertools.groupby(pieces, lambda piece: (piece[1], piece[0].shape[1:])):
        if source_hz == rate_hz:
            yield from (samples for samples, _ in run)
        else:
            resampler = soxr.ResampleStream(source_hz, rate_hz, math.prod(shape), dtype="float32")
            yield from (resampler.resample_chunk(samples) for samples, _ in run)
            yield resampler.resample_chunk(np.zeros((0, *shape), np.float32), last=True)


@dataclass
class _Power:
    """Integrals over time, so that streams at two rates can be compared."""

    duration_s: float = 0.0
    total: float = 0.0
    squares: float = 0.0

    def add(self, samples: np.ndarray, rate_hz: int) -> None:
        values, per_s = samples.ravel(), rate_hz * math.prod(samples.shape[1:])
        self.duration_s += len(samples) / rate_hz
        self.total += float(values.sum()) / per_s
        self.squares += float(values @ values) / per_s

    @property
    def varying(self) -> float:
        """The energy without a constant offset. It is 0 where rounding is all that would be left."""
        energy = self.squares - self.total**2 / self.duration_s
        return energy if energy > 1e-4 * self.squares else 0.0
