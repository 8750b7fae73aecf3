"""Decode with FFmpeg, on the clock that a player shows.

Time is counted in samples from the start of the file. Where the timestamps leave that count, a gap becomes
silence and an overlap is dropped. Where they start again, as in joined files, the count goes on.
"""

import bisect
import itertools
import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import av
import numpy as np

from solomix.audio.blocks import BLOCK_VALUES, CELL_S, Block
from solomix.audio.parts import ByteRange, id3_bytes

SEEK_PAST_S = 30.0
NEVER_S = 1e9
WARM_UP_S = 1.0  # a codec's first frames after a jump are wrong
MAX_PRIMING_S = 0.2  # the most that a codec discards at the start
MAX_GAP_S, MAX_OVERLAP_S = 3600.0, 1.0  # a longer jump is a restart
# How far timestamps may stray from the count by rounding and jitter. Other containers have none of their own.
JITTER_S = dict.fromkeys(("mov", "matroska", "mpegts", "mpeg", "flv", "nut", "ogg"), 0.015)
JITTER_S |= {"mp3": 0.001, "asf": 0.5}
VORBIS_JITTER_S = 0.1
EXACT_FORMATS = ("mov", "matroska", "ogg", "mp3", "aac")  # their timestamps name one place, and do not drift
# Files of these kinds are joined end to end, so one timestamp can be in several places.
BROADCAST_FORMATS, MAX_BROADCAST_GAP_S = ("mpegts", "mpeg"), 60.0
# A new decoder for these needs nothing from the container but its extradata.
SELF_DESCRIBING_CODECS = ("mp3float", "mp3", "mp2float", "mp2", "aac", "ac3", "eac3")


class Frame(NamedTuple):
    audio: av.AudioFrame
    timestamp_s: float | None
    byte: int | None

    @property
    def duration_s(self) -> float:
        return self.audio.samples / self.audio.sample_rate


class Checkpoint(NamedTuple):
    """A frame whose time has been counted, so that a later read can go on from it."""

    time_s: float
    timestamp_s: float
    byte: int | None
    origin_s: float  # the timestamp of time 0


class Opened(NamedTuple):
    container: Any
    view: ByteRange


class Track:
    """A file's first audio track, with what earlier reads have learnt about it. It keeps no file open."""

    def __init__(self, ignores_length: bool = False) -> None:
        # The empty whitelist stops a playlist posing as audio from opening other files or addresses.
        self.options = {"protocol_whitelist": ""} | ({"ignore_length": "1"} if ignores_length else {})
        self.checkpoints: list[Checkpoint] = []
        self.first_packets: list[Any] = []
        self.claimed_s = 0.0  # the duration in its header
        # An MP3 has no index. FFmpeg builds one by reading up to where it seeks, and this keeps it.
        self.idle: list[Opened] = []

    def blocks(self, view: ByteRange, start_s: float, end_s: float) -> Generator[Block, None, float]:
        """The stretch, and a cell more on each side. Returns the time at which it stopped."""
        reached_s = 0.0
        try:
            with ExitStack() as stack:
                placed = self._from(view, start_s, stack)
                for block in _as_blocks(placed, start_s - CELL_S, end_s + CELL_S):
                    reached_s = (block.first + len(block.samples)) / block.rate_hz
                    yield block
        except av.FFmpegError as error:
            raise ValueError(
                f"is damaged or is not audio ({error.strerror}); download or export it again"
            ) from error
        return reached_s

    def _from(self, view: ByteRange, start_s: float, stack: ExitStack) -> Iterator[tuple[float, Frame]]:
        """Frames with their times, from `start_s` or earlier."""
        if not SEEK_PAST_S < start_s < NEVER_S:
            return self._from_start(view, start_s, stack)
        if not self.checkpoints:
            self._from_start(view, start_s, stack)
        target_s = start_s - WARM_UP_S
        if found := self._by_timestamp(view, target_s, stack):
            return found
        # Count up to the target first. Every read of a stretch then starts from the same checkpoint.
        if self.checkpoints[-1].time_s < target_s:
            placed = self._by_count(view, target_s, stack) or self._from_start(view, start_s, stack)
            next((time_s for time_s, _ in placed if time_s > target_s), None)
        return self._by_count(view, target_s, stack) or self._from_start(view, start_s, stack)

    def _from_start(self, view: ByteRange, start_s: float, stack: ExitStack) -> Iterator[tuple[float, Frame]]:
        container = stack.enter_context(self._open(view).container)
        stream = container.streams.audio[0]
        packets: list[Any] = []
        frames = _intact_frames(container, stream.codec_context, start_s, packets)
        if not (head := list(itertools.islice(frames, 2))):
            raise ValueError("is damaged or is not audio (it has no samples); download or export it again")
        if not self.checkpoints:
            self._learn(container, head, packets)
        return self._placed(itertools.chain(head, frames), self.checkpoints[0], is_counted=True)

    def _learn(self, container: Any, head: list[Frame], packets: list[Any]) -> None:
        stream, first_s = container.streams.audio[0], head[0].timestamp_s or 0.0
        # The first frame's timestamp may or may not allow for the samples that the codec discarded.
        if (second_s := head[-1].timestamp_s) and len(head) > 1 and second_s - first_s < MAX_PRIMING_S:
            first_s = second_s - head[0].duration_s
        file_start_s = (container.start_time or 0) / av.time_base
        track_start_s = float((stream.start_time or 0) * stream.time_base)
        is_late = track_start_s - file_start_s > 0.001 or first_s - file_start_s > MAX_PRIMING_S
        lead_s = first_s - file_start_s if is_late and len(container.streams) > 1 else 0.0
        rate_hz = head[0].audio.sample_rate
        lead_s = round(lead_s * rate_hz) / rate_hz if 0 < lead_s < MAX_GAP_S else 0.0

        self.format, self.codec = container.format.name.partition(",")[0], stream.codec_context.name
        self.jitter_s = JITTER_S.get(self.format, math.inf)
        if self.codec == "vorbis":
            self.jitter_s = VORBIS_JITTER_S
        is_exact = self.format in EXACT_FORMATS or stream.time_base * rate_hz == 1
        self.has_exact_timestamps = is_exact and self.codec != "vorbis"
        self.rounding_s = min(1.5 * float(stream.time_base), 0.0015) + 1 / rate_hz
        self.grid_start_s, self.frame_s = lead_s + head[0].duration_s, head[-1].duration_s
        # For other files, and for an MP3 without LAME's header, FFmpeg's duration may be a guess.
        if self.format in ("flac", "mov") or (self.format == "mp3" and stream.start_time):
            self.claimed_s = float((stream.duration or 0) * stream.time_base)
        self.first_packets = packets
        self.checkpoints = [Checkpoint(lead_s, first_s, None, first_s - lead_s)]

    def _by_timestamp(
        self, view: ByteRange, target_s: float, stack: ExitStack
    ) -> Iterator[tuple[float, Frame]] | None:
        """Timestamps can be believed where they are a whole number of equal frames from the start."""
        if not self.has_exact_timestamps:
            return None
        origin_s = self.checkpoints[0].origin_s
        frames = self._sought(view, Checkpoint(target_s, origin_s + target_s, None, origin_s), stack)
        landed = list(itertools.islice(frames, 8))
        timed = [frame for frame in landed if frame.timestamp_s is not None]
        times_s = [self._on_grid((frame.timestamp_s or 0.0) - origin_s) for frame in timed]
        is_even = all(frame.duration_s == self.frame_s for frame in landed[:-1])
        if not (times_s and is_even and None not in times_s and timed[0] is landed[0]):
            return None
        if (time_s := times_s[0] or 0.0) > target_s + WARM_UP_S / 4:
            return None
        return self._placed(itertools.chain(landed, frames), Checkpoint(time_s, 0.0, None, origin_s))

    def _by_count(
        self, view: ByteRange, target_s: float, stack: ExitStack
    ) -> Iterator[tuple[float, Frame]] | None:
        """Go on from the last checkpoint before `target_s`, found again by its timestamp."""
        index = bisect.bisect(self.checkpoints, target_s, key=lambda each: each.time_s) - 1
        if index < 2:
            return None
        checkpoint, frames = self.checkpoints[index], self._sought(view, self.checkpoints[index - 1], stack)
        passed_s = 0.0
        for frame in frames:
            if frame.timestamp_s == checkpoint.timestamp_s:
                return self._placed(itertools.chain([frame], frames), checkpoint, is_counted=True)
            if (passed_s := passed_s + frame.duration_s) > SEEK_PAST_S:
                break
        return None

    def _sought(self, view: ByteRange, place: Checkpoint, stack: ExitStack) -> Iterator[Frame]:
        """Frames from `place` or earlier. The decoder is new, so that earlier reads change no sample."""
        stack.close()
        try:
            opened = self.idle.pop()
            opened.view.file = view.file
        except IndexError:
            opened = self._open(view)
        decoder = opened.container.streams.audio[0].codec_context
        if self.codec in SELF_DESCRIBING_CODECS:
            extradata, decoder = decoder.extradata, av.CodecContext.create(self.codec, "r")
            decoder.extradata = extradata
            for packet in self.first_packets:  # they tell the decoder what kind of AAC it is
                with suppress(av.InvalidDataError):
                    decoder.decode(packet)
            decoder.flush_buffers()
            stack.push(lambda kind, *_: self.idle.append(opened) if kind in (None, GeneratorExit) else None)
        else:
            stack.enter_context(opened.container)
        try:
            if self.format in BROADCAST_FORMATS:
                opened.container.seek(place.byte or 0, unsupported_byte_offset=True)
            else:
                stream = opened.container.streams.audio[0]
                opened.container.seek(round(place.timestamp_s / stream.time_base), stream=stream)
        except av.FFmpegError:  # some files cannot be sought, and others not past their end
            return iter(())
        return _intact_frames(opened.container, decoder, WARM_UP_S, [])

    def _open(self, view: ByteRange) -> Opened:
        view = ByteRange(view.file, view.start, view.start + view.size)
        container = av.open(view, "r", container_options=dict(self.options))
        if not container.streams.audio:
            container.close()
            raise ValueError("has no audio track")
        if container.streams.audio[0].codec_context is None:
            container.close()
            raise ValueError("has audio in a codec that FFmpeg cannot decode; convert it to WAV or FLAC")
        return Opened(container, view)

    def _on_grid(self, time_s: float) -> float | None:
        """The start of the frame that a rounded timestamp stands for, if frames are all of one length."""
        nearest_s = self.grid_start_s + round((time_s - self.grid_start_s) / self.frame_s) * self.frame_s
        return nearest_s if abs(nearest_s - time_s) <= self.rounding_s else None

    def _placed(
        self, frames: Iterable[Frame], start: Checkpoint, is_counted: bool = False
    ) -> Iterator[tuple[float, Frame]]:
        """Give each frame its time. The first is at `start`."""
        time_s, origin_s, is_broadcast = start.time_s, start.origin_s, self.format in BROADCAST_FORMATS
        limits_s = (0.0, MAX_BROADCAST_GAP_S) if is_broadcast else (-MAX_OVERLAP_S, MAX_GAP_S)
        for number, frame in enumerate(frames):
            if number and (timestamp_s := frame.timestamp_s) is not None:
                jump_s = timestamp_s - origin_s - time_s
                if abs(jump_s) > self.jitter_s:
                    if limits_s[0] < jump_s < limits_s[1]:
                        time_s = self._on_grid(time_s + jump_s) or time_s + jump_s
                    else:
                        origin_s += jump_s
                is_due = is_counted and time_s >= self.checkpoints[-1].time_s + WARM_UP_S
                if is_due and (frame.byte is not None or not is_broadcast):
                    self.checkpoints.append(Checkpoint(time_s, timestamp_s, frame.byte, origin_s))
            yield time_s, frame
            time_s += frame.duration_s


def _as_blocks(placed: Iterable[tuple[float, Frame]], start_s: float, end_s: float) -> Iterator[Block]:
    """Unbroken blocks of floats from about `start_s` to `end_s`, with silence wherever no frame is."""
    done_s = min(max(0.0, start_s), NEVER_S)  # all before this has been given, or is not wanted
    for (run_start_s, rate_hz, channels, *_), run in itertools.groupby(
        _in_runs(placed, start_s, end_s), lambda each: each[0]
    ):
        first, done = round(run_start_s * rate_hz), round(done_s * rate_hz)
        step, silent_end = BLOCK_VALUES // 8 // channels, round(min(run_start_s, end_s) * rate_hz)
        for at in range(done, silent_end, step):
            yield Block(np.zeros((min(step, silent_end - at), channels), np.float32), rate_hz, at)
        if run_start_s >= end_s:
            return
        resampler = av.AudioResampler("flt", frame_size=step)
        for _, audio in itertools.chain(run, [(None, None)]):
            for floats in resampler.resample(audio):
                samples = floats.to_ndarray().reshape(floats.samples, channels)
                skipped = min(max(0, done - first), len(samples))
                yield Block(samples[skipped:], rate_hz, first + skipped)
                first += len(samples)
        done_s = max(done_s, first / rate_hz)


def _in_runs(
    placed: Iterable[tuple[float, Frame]], start_s: float, end_s: float
) -> Iterator[tuple[Any, Any]]:
    """Each frame that is wanted, with a key that it shares with those that follow on in the same form."""
    key: tuple[Any, ...] = ()
    next_s, unwanted = math.nan, None
    for time_s, frame in placed:
        audio, frame_end_s = frame.audio, time_s + frame.duration_s
        form = audio.sample_rate, audio.layout.nb_channels, audio.layout.name, audio.format.name
        audio.pts = None
        if frame_end_s <= start_s:
            unwanted = (time_s, *form), audio
            continue
        if time_s != next_s or form != key[1:]:
            key = (time_s, *form)
        yield key, audio
        next_s, unwanted = frame_end_s, None
        if frame_end_s >= end_s:
            return
    if unwanted:  # the file ended first, and its last frame says when
        yield unwanted


def _intact_frames(
    container: Any, decoder: Any, lenient_s: float, first_packets: list[Any]
) -> Iterator[Frame]:
    """A bad packet is passed over if it is a tag, at either end, or within the first `lenient_s` decoded.

    The packets up to the first frame are added to `first_packets`.
    """
    damage, decoded_s, tag_end = None, 0.0, 0
    for packet in container.demux(container.streams.audio[0]):
        if packet.size and not decoded_s:
            first_packets.append(packet)
        if tag_end and packet.size and (packet.pos or 0) < tag_end:
            continue
        try:
            frames, refusal = decoder.decode(packet), None
        except av.InvalidDataError as error:
            frames, refusal = [], error
        if packet.size and not frames:
            content = bytes(packet)
            if (tag := content.find(b"ID3", 0, 132)) >= 0:  # between joined MP3 files, perhaps with a picture
                tag_end = (packet.pos or 0) + tag + id3_bytes(content[tag:])
            elif not content.startswith((b"TAG", b"APETAGEX")):
                damage = refusal or damage
        for number, audio in enumerate(frames):
            if damage and decoded_s > lenient_s and packet.size:
                raise damage
            timestamp_s = None
            if not number and audio.pts is not None and packet.time_base:
                timestamp_s = audio.pts * packet.time_base.numerator / packet.time_base.denominator
            frame = Frame(audio, timestamp_s, packet.pos)
            damage, decoded_s = None, decoded_s + frame.duration_s
            yield frame
    if damage and not decoded_s:
        raise damage
