"""Any audio or video file, as mono float32 at the rate asked for."""

import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import soundfile
import soxr

from solomix.errors import SolomixError
from solomix.io.clip_files import is_local_file, open_clip

if TYPE_CHECKING:
    import av

BLOCK_VALUES = 1 << 21  # over all channels: 8 MB, whatever the file holds
RATE_LIMITS_HZ = (1_000, 768_000)
OPPOSED_CORRELATION = -0.7
UNKNOWN_FRAMES = np.iinfo(np.int64).max
STEP_16_BIT = np.float32(2**-15)
SEEK_PAST_S = 30.0
WARM_UP_S = 1.0  # a codec's first frames after a jump are wrong

Block = tuple[np.ndarray, int]  # (frames, channels), and their rate in Hz


class DecodeError(SolomixError):
    """A file that holds no usable audio. `reason` omits the file's name, for tables that give it."""

    def __init__(self, path: str | Path, reason: str) -> None:
        super().__init__(path, reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.reason}"


def read_audio(
    path: str | Path, rate_hz: int, start_s: float | None = None, end_s: float | None = None
) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.float32), *stream_audio(path, rate_hz, start_s, end_s)])


def stream_audio(
    path: str | Path, rate_hz: int, start_s: float | None = None, end_s: float | None = None
) -> Iterator[np.ndarray]:
    """Yield consecutive pieces, so that a recording of any length needs little memory.

    `path` is any clip's: a file, a URL or a member of a pack. A failing network raises StorageError.
    """
    with decoding(path):
        yield from _converted(_blocks(path, start_s or 0.0, end_s), rate_hz)


def file_rate_hz(path: str | Path) -> int:
    """The rate that a file starts at."""
    with decoding(path):
        for _, rate_hz in _blocks(path, 0.0, None):
            return rate_hz
        raise ValueError("holds no samples; download or export it again")


def header_rate_hz(path: str) -> int | None:
    """The rate in a file's header, with nothing decoded. None for AAC and video."""
    with decoding(path), open_clip(path, from_start=False) as file:
        if (sound := _sndfile(path, file)) is None:
            return None
        with sound:
            return sound.samplerate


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


def stream_array(audio: np.ndarray, source_hz: int, rate_hz: int) -> Iterator[np.ndarray]:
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
    starts = range(0, len(frames) if frames.size else 0, step)
    try:
        blocks = ((frames[at : at + step].astype(np.float32) * scale - centre, source_hz) for at in starts)
        yield from _converted(blocks, rate_hz)
    except ValueError as error:
        raise DecodeError("The array", str(error)) from error


def _converted(blocks: Iterable[Block], rate_hz: int) -> Iterator[np.ndarray]:
    """Mix down and resample. Raises ValueError for samples that are not sound."""
    for source_hz, run in itertools.groupby(blocks, key=lambda block: block[1]):
        if not RATE_LIMITS_HZ[0] <= source_hz <= RATE_LIMITS_HZ[1]:
            low, high = RATE_LIMITS_HZ
            raise ValueError(
                f"has a rate of {source_hz:,} Hz; resample it to between {low:,} and {high:,} Hz"
            )
        pieces = (_mix_down(samples) for samples, _ in run if len(samples))
        if source_hz == rate_hz:
            yield from pieces
        else:
            resampler = soxr.ResampleStream(source_hz, rate_hz, 1, dtype="float32")
            yield from map(resampler.resample_chunk, pieces)
            yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def _mix_down(samples: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        products = samples.T @ samples
    if not np.isfinite(products).all():
        raise ValueError("holds NaN, infinite or absurdly large samples; export it again")
    if samples.shape[1] == 1:
        return np.ascontiguousarray(samples[:, 0])
    # A channel wired in reverse would cancel the others in a plain mean.
    norms = np.sqrt(products.diagonal())
    loudest = norms.argmax()
    opposed = products[loudest] < OPPOSED_CORRELATION * norms * norms[loudest]
    return samples @ (np.where(opposed, -1, 1) / len(norms)).astype(np.float32)


def _blocks(path: str | Path, start_s: float, end_s: float | None) -> Iterator[Block]:
    with open_clip(str(path), from_start=start_s <= SEEK_PAST_S) as file:
        if not file.seek(0, os.SEEK_END):
            raise ValueError("is empty; download or export it again")
        sound = _sndfile(str(path), file)
        with nullcontext() if sound is None else sound:
            # libsndfile only estimates an MP3's length, and garbles it between reads.
            is_exact = sound is not None and sound.format != "MP3" and sound.seekable()
            if sound is not None and is_exact and 0 < sound.frames < UNKNOWN_FRAMES:
                yield from _sndfile_blocks(sound, start_s, end_s)
                return
        file.seek(0)
        yield from _ffmpeg_blocks(file, start_s, end_s)


def _sndfile(path: str, file: BinaryIO) -> soundfile.SoundFile | None:
    file.seek(0)
    # By name where it can, since it then reads without calling back into Python.
    source = file if not is_local_file(path) else os.fsencode(path) if os.name == "posix" else path
    try:
        return soundfile.SoundFile(source)
    except (soundfile.SoundFileError, TypeError):  # TypeError: a headerless ".raw"
        return None


def _sndfile_blocks(file: soundfile.SoundFile, start_s: float, end_s: float | None) -> Iterator[Block]:
    start = min(round(start_s * file.samplerate), file.frames)
    end = file.frames if end_s is None else min(round(end_s * file.samplerate), file.frames)
    # libsndfile makes the same floats from 16-bit samples, but three times slower.
    dtype = "int16" if file.subtype == "PCM_16" else "float32"
    try:
        if start:
            file.seek(start)
        while start < end:
            samples = file.read(min(end - start, BLOCK_VALUES // file.channels), dtype, always_2d=True)
            if not len(samples):
                return
            start += len(samples)
            yield samples * STEP_16_BIT if dtype == "int16" else samples, file.samplerate
    except soundfile.SoundFileError as error:
        raise ValueError(f"is damaged part-way ({error}); download or export it again") from error


def _ffmpeg_blocks(file: BinaryIO, start_s: float, end_s: float | None) -> Iterator[Block]:
    import av

    # The empty whitelist stops a playlist posing as audio from opening other files or addresses.
    options = {"protocol_whitelist": ""}
    # Before version 19, PyAV refuses a file whose tags are not UTF-8 unless told otherwise.
    tags: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        with av.open(file, "r", options=options, **tags) as container:
            if not container.streams.audio:
                raise ValueError("has no audio track")
            position_s, frames = _frames_from(container, start_s)
            for samples, rate_hz in _packed(frames):
                first = max(0, round((start_s - position_s) * rate_hz))
                last = None if end_s is None else max(0, round((end_s - position_s) * rate_hz))
                yield samples[first:last], rate_hz
                position_s += len(samples) / rate_hz
                if end_s is not None and position_s >= end_s:
                    return
    except av.FFmpegError as error:
        raise ValueError(
            f"is damaged or is not audio ({error.strerror}); download or export it again"
        ) from error


def _frames_from(
    container: "av.container.InputContainer", start_s: float
) -> tuple[float, Iterator["av.AudioFrame"]]:
    """Frames from a little before `start_s`, and the time of the first."""
    frames = _intact_frames(container)
    if start_s <= SEEK_PAST_S or (first := next(frames, None)) is None:
        return 0.0, frames
    # Containers disagree on where their clock starts, so time is counted from the first frame.
    origin_s = first.time or 0.0
    container.seek(round((origin_s + start_s - WARM_UP_S) * 1_000_000))
    frames = _intact_frames(container, origin_s + start_s)
    landed = list(itertools.islice(frames, 1))
    return ((landed[0].time or 0.0) - origin_s if landed else start_s), itertools.chain(landed, frames)


def _packed(frames: Iterable["av.AudioFrame"]) -> Iterator[Block]:
    import av

    for (rate_hz, (_, channels), _), run in itertools.groupby(frames, _frame_kind):
        packer = av.AudioResampler("flt", frame_size=BLOCK_VALUES // 8 // channels)
        for frame in itertools.chain(run, [None]):
            if frame:
                frame.pts = None  # joined files restart their clocks
            for packed in packer.resample(frame):
                yield packed.to_ndarray().reshape(packed.samples, channels), rate_hz


def _frame_kind(frame: "av.AudioFrame") -> tuple[int, tuple[str, int], str]:
    return frame.sample_rate, (frame.layout.name, frame.layout.nb_channels), frame.format.name


def _intact_frames(
    container: "av.container.InputContainer", from_s: float = 0.0
) -> Iterator["av.AudioFrame"]:
    """Decode the first audio track. A bad packet before `from_s` or at either end is a tag or a cut."""
    import av

    damage, has_sound = None, False
    for packet in container.demux(container.streams.audio[0]):
        try:
            frames = packet.decode()
        except av.InvalidDataError as error:
            damage = error
            continue
        if frames:
            if damage and has_sound and packet.size:
                raise damage
            damage, has_sound = None, not from_s or (frames[0].time or 0.0) >= from_s
        yield from frames
    if damage and not has_sound:
        raise damage
