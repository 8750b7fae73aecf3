"""A file's own samples, from any time in it. libsndfile reads what it can, and FFmpeg the rest."""

import math
import os
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import soundfile

from solomix.audio.blocks import BLOCK_VALUES, CELL_S, HEAD_CELLS, Block, Polarity, in_whole_cells
from solomix.audio.parts import HEAD_BYTES, ByteRange, Part, flac_duration_s, flac_is_whole, part_at, read_at
from solomix.io.channels import split_channels
from solomix.io.clip_files import is_local_file, open_clip
from solomix.messages import log

if TYPE_CHECKING:
    from solomix.audio.ffmpeg import Track

RATE_LIMITS_HZ = (1_000, 768_000)
UNKNOWN_FRAMES = np.iinfo(np.int64).max
STEP_16_BIT = np.float32(2**-15)
CUT_OFF_S = 0.5  # a header may claim this much more than there is, for a codec's padding
NEAR_START_S = 30.0  # for a remote file, a stretch before this is fetched with the header


@dataclass
class Known:
    """What reading has shown of a file, so that each further stretch costs only its own length."""

    parts: dict[int, Part] = field(default_factory=dict)  # these three by the part's first byte
    durations_s: dict[int, float] = field(default_factory=dict)
    tracks: dict[int, "Track"] = field(default_factory=dict)
    form: tuple[int, int] | None = None
    polarity: Polarity | None = None
    cut_off_s: float | None = None  # where the sound breaks off, if the file says that it goes on


@lru_cache(maxsize=8)
def _known(*identity: object) -> Known:
    return Known()


def check_rate(rate_hz: int) -> None:
    low, high = RATE_LIMITS_HZ
    if not low <= rate_hz <= high:
        raise ValueError(f"has a rate of {rate_hz:,} Hz; resample it to between {low:,} and {high:,} Hz")


@contextmanager
def open_recording(path: str, start_s: float = 0.0) -> Iterator["Recording"]:
    """Raises ValueError for what is wrong with the file. `start_s` is where reading will begin."""
    with open_clip(path, from_start=start_s <= NEAR_START_S) as file:
        yield Recording(path, file)


class Recording:
    def __init__(self, path: str, file: BinaryIO) -> None:
        self.path, self.channels = split_channels(path)
        self.file, self.size = file, file.seek(0, os.SEEK_END)
        if not self.size:
            raise ValueError("is empty; download or export it again")
        self.is_local, self.head = is_local_file(path), read_at(file, 0, HEAD_BYTES)
        changed_ns = os.fstat(file.fileno()).st_ctime_ns if self.is_local else None
        self.known = _known(path, self.size, changed_ns, self.head)

    def form(self) -> tuple[int, int]:
        """The rate and the number of channels that the file starts with."""
        if self.known.form is None:
            if (block := next(self._blocks(0.0, 0.001), None)) is None:
                raise ValueError("holds no samples; download or export it again")
            self.known.form = block.form
        return self.known.form

    def duration_s(self) -> float:
        deque(self._blocks(math.inf, math.inf), maxlen=0)  # this measures each part
        return sum(self.known.durations_s.values())

    def polarity(self) -> Polarity | None:
        """None if the file's start is damaged, which need not spoil a later stretch."""
        if self.known.polarity is None:
            with suppress(ValueError):
                next(self.blocks(0.0, HEAD_CELLS * CELL_S), None)
        return self.known.polarity

    def blocks(self, start_s: float, end_s: float | None) -> Iterator[Block]:
        """At least the stretch. With several channels, the whole of every cell that it touches."""
        has_head = start_s == 0 and (end_s is None or end_s >= HEAD_CELLS * CELL_S)
        for block in in_whole_cells(self._blocks(start_s, math.inf if end_s is None else end_s)):
            if has_head and self.known.polarity is None:
                is_mono = block.samples.shape[1] == 1
                self.known.polarity = Polarity.of(block.samples[: 1 if is_mono else None])
            yield block

    def _blocks(self, start_s: float, end_s: float) -> Iterator[Block]:
        """Part after part, noting the duration of each that is read to its end."""
        byte, offset_s = 0, 0.0
        while byte < self.size and offset_s < end_s + CELL_S:
            is_in_first_flac = end_s + CELL_S < flac_duration_s(self.head) and not (byte or self.known.parts)
            if is_in_first_flac and flac_is_whole(self.file, 0, self.size, self.head):
                part = Part(0, self.size)  # so a long file need not be searched for others joined to it
            else:
                part = self.known.parts.get(byte) or part_at(self.file, byte, self.size)
                self.known.parts[byte] = part
            duration_s = self.known.durations_s.get(byte)
            if duration_s is None or offset_s + duration_s > start_s - CELL_S:
                reading = self._part_blocks(part, max(0.0, start_s - offset_s), end_s - offset_s)
                duration_s = yield from _placed(reading, offset_s, self.channels)
                if offset_s + duration_s >= end_s + CELL_S / 2:  # it may go on, so this is not its duration
                    return
                if byte not in self.known.durations_s and self._is_cut_off(part, duration_s):
                    self.known.cut_off_s = offset_s + duration_s
                    log.warning(f"{self.path} is cut off after {offset_s + duration_s:.1f} s.")
                self.known.durations_s[byte] = duration_s
            byte, offset_s = part.end, offset_s + duration_s

    def _is_cut_off(self, part: Part, duration_s: float) -> bool:
        track = self.known.tracks.get(part.start)
        return part.is_cut_off or (track is not None and duration_s < track.claimed_s - CUT_OFF_S)

    def _part_blocks(self, part: Part, start_s: float, end_s: float) -> Generator[Block, None, float]:
        """Returns the part's duration, or any time past `end_s` if it lasts longer."""
        view = ByteRange(self.file, part.start, part.end)
        if not part.needs_ffmpeg and (sound := self._sndfile(view, part)) is not None:
            with sound:
                # libsndfile only estimates an MP3's length, and garbles it between reads.
                has_length = 0 < sound.frames < UNKNOWN_FRAMES or sound.format in ("WAV", "AIFF")
                if sound.format != "MP3" and sound.seekable() and has_length:
                    yield from _sndfile_blocks(sound, start_s, end_s)
                    return sound.frames / sound.samplerate
        from solomix.audio.ffmpeg import Track  # importing FFmpeg takes longer than reading a WAV file

        track = self.known.tracks.setdefault(part.start, Track(part.ignores_length))
        return (yield from track.blocks(view, start_s, end_s))

    def _sndfile(self, view: ByteRange, part: Part) -> soundfile.SoundFile | None:
        # By name where it can, since it then reads without calling back into Python.
        name = os.fsencode(self.path) if os.name == "posix" else self.path
        try:
            source = name if self.is_local and view.size == self.size else view
            return soundfile.SoundFile(source, **part.raw or {})
        except (soundfile.SoundFileError, TypeError):  # TypeError: a headerless ".raw"
            return None


def _sndfile_blocks(file: soundfile.SoundFile, start_s: float, end_s: float) -> Iterator[Block]:
    rate_hz, margin_s = file.samplerate, CELL_S if file.channels > 1 else 0.0
    start, end = (
        round(min(max(0.0, time_s * rate_hz), file.frames))
        for time_s in (start_s - margin_s, end_s + margin_s)
    )
    # libsndfile makes the same floats from 16-bit samples, but three times slower.
    dtype = "int16" if file.subtype == "PCM_16" else "float32"
    try:
        if 0 < start < end:
            file.seek(start)
        while start < end:
            samples = file.read(min(end - start, BLOCK_VALUES // file.channels), dtype, always_2d=True)
            if not len(samples):
                return
            yield Block(samples * STEP_16_BIT if dtype == "int16" else samples, rate_hz, start)
            start += len(samples)
    except soundfile.SoundFileError as error:
        raise ValueError(f"is damaged part-way ({error}); download or export it again") from error


def _placed(
    blocks: Generator[Block, None, float], offset_s: float, channels: list[int]
) -> Generator[Block, None, float]:
    """A part's blocks on the clock of the whole file, with only `channels` if any are named."""
    try:
        while True:
            block = next(blocks)
            check_rate(block.rate_hz)
            if channels:
                if max(channels) > (count := block.samples.shape[1]):
                    raise ValueError(f"has no channel {max(channels)}; name one from 1 to {count}")
                block = block._replace(samples=block.samples.take([at - 1 for at in channels], axis=1))
            if len(block.samples):
                yield block._replace(first=block.first + round(offset_s * block.rate_hz))
    except StopIteration as end:
        return end.value
    finally:
        blocks.close()
