"""Find where a file's audio lies. Decoders stop at the end of the first of several joined files, and
believe a size field that is too small, so each part is found here and decoded as a file of its own."""

import re
import statistics
import struct
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, BinaryIO

import soundfile

from solomix.io.ranges import SizedFile

HEAD_BYTES = 4096
SCAN_BYTES = 1 << 20
MAX_JUNK_BYTES = 256  # up to this much after the audio is padding, not more audio
UNKNOWN_WAV_BYTES = 0x7FFF0000  # a recorder that cannot go back to fill in the size writes this or more
UNKNOWN_AIFF_BYTES = 0x7E000000
FILE_START = re.compile(rb"(RIF[FX]|RF64)....WAVE|FORM....AIF|riff\x2e\x91|\.snd\0|caff\0|fLaC|OggS", re.S)
PCM_BYTES = {"PCM_S8": 1, "PCM_U8": 1, "ULAW": 1, "ALAW": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4}
PCM_BYTES |= {"FLOAT": 4, "DOUBLE": 8}
OGG_PAGE = struct.Struct("<4sxBqI8xB")  # signature, flags, granule position, serial number, segments
OGG_FIRST_PAGE = 2


@dataclass
class Part:
    start: int
    end: int
    needs_ffmpeg: bool = False  # libsndfile would refuse it, or get it wrong
    # Where a size field is too small: how libsndfile is to read the samples without their header.
    raw: dict[str, Any] | None = None
    ignores_length: bool = False  # the same, for a compressed WAV file, which FFmpeg reads
    is_cut_off: bool = False


class ByteRange(SizedFile):
    """Some of a file, as a file with a position of its own."""

    def __init__(self, file: BinaryIO, start: int, end: int) -> None:
        self.file, self.start, self.size = file, start, end - start
        self.name = file.name  # FFmpeg knows some formats only by their suffix

    def readinto(self, buffer: Any) -> int:
        data = read_at(self.file, self.start + self.position, min(len(buffer), self.size - self.position))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)


def read_at(file: BinaryIO, position: int, num_bytes: int) -> bytes:
    if num_bytes <= 0:
        return b""
    file.seek(position)
    return file.read(num_bytes)


def part_at(file: BinaryIO, start: int, size: int) -> Part:
    """The part that begins at byte `start` of a file of `size` bytes."""
    head = read_at(file, start, HEAD_BYTES)
    if head.startswith(b"OggS"):
        return _ogg_part(file, start, size, head)
    if head.startswith(b"fLaC"):
        end = _find(file, head[:8], start + 8, size)
        return Part(start, end, needs_ffmpeg=not flac_is_whole(file, start, end, head))
    if head[4:8] == b"ftyp":
        return Part(start, _mp4_end(file, start, size), needs_ffmpeg=True)
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        return Part(start, _matroska_end(file, start, size, head), needs_ffmpeg=True)
    if FILE_START.match(head):
        return _pcm_part(file, start, size, head)
    return Part(start, size, needs_ffmpeg=head.startswith((b"ID3", b"\xff")))


def flac_duration_s(head: bytes) -> float:
    """What a FLAC file's header claims. It is 0 if that is unknown, and for any other file."""
    rate_hz, num_samples = int.from_bytes(head[18:21]) >> 4, int.from_bytes(head[21:26]) % 2**36
    return num_samples / rate_hz if head.startswith(b"fLaC") and rate_hz else 0.0


def id3_bytes(head: bytes) -> int:
    """The length of the ID3v2 tag that starts `head`. Its size field has seven bits in each byte."""
    return 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:10])))


def _find(file: BinaryIO, signature: bytes, start: int, size: int) -> int:
    """The first place of `signature` from `start`, or else `size`."""
    for position in range(start, size, SCAN_BYTES):
        if (found := read_at(file, position, SCAN_BYTES + len(signature)).find(signature)) >= 0:
            return position + found
    return size


def flac_is_whole(file: BinaryIO, start: int, end: int, head: bytes) -> bool:
    """Whether the header's count of samples ends in the last frame before `end`, as libsndfile needs."""
    frame_samples, max_frame_bytes = int.from_bytes(head[10:12]) or 1, int.from_bytes(head[15:18])
    last_frame = (int.from_bytes(head[21:26]) % 2**36 - 1) // frame_samples
    if not 0 <= last_frame <= 0x10FFFF:
        return False
    # A frame has a sync code, two bytes, and then its number, coded like a character in UTF-8.
    frame = rb"\xff\xf8.." + re.escape(chr(last_frame).encode(errors="surrogatepass"))
    tail = read_at(file, tail_start := max(start, end - max_frame_bytes - 128), end - tail_start)
    return bool(re.search(frame, tail, re.S))


def _ogg_part(file: BinaryIO, start: int, size: int, head: bytes) -> Part:
    """One link of a chain. See RFC 3533 for the layout of a page."""
    previous = position = start
    is_past_headers = is_cut_off = False
    pages: list[tuple[int, int]] = []  # the granule position and the number of packets, for pages of audio
    while position < size:
        page = read_at(file, position, OGG_PAGE.size + 255).ljust(OGG_PAGE.size, b"\0")
        signature, flags, granule, _, num_segments = OGG_PAGE.unpack_from(page)
        if signature != b"OggS":  # a tag, or the next link began in the middle of a page
            found = _find(file, b"OggS\0", previous + 1, size)
            is_cut_off, previous, position = found < position, found, found
            continue
        if flags & OGG_FIRST_PAGE and is_past_headers:
            break
        is_past_headers = not flags & OGG_FIRST_PAGE
        segments = page[OGG_PAGE.size : OGG_PAGE.size + num_segments]
        if granule > 0:
            pages.append((granule, num_segments - segments.count(255)))
        previous, position = position, position + OGG_PAGE.size + num_segments + sum(segments)
        is_cut_off = position > size
    return Part(start, min(position, size), is_cut_off or _has_ogg_gap(head, pages), is_cut_off=is_cut_off)


def _has_ogg_gap(head: bytes, pages: list[tuple[int, int]]) -> bool:
    """Whether the clock moves further over some page than its packets can last."""
    steps = [(later - earlier) / max(1, packets) for (earlier, _), (later, packets) in pairwise(pages)]
    if not steps:
        return False
    if (vorbis := head.find(b"\x01vorbis")) >= 0:
        longest = 2 ** (head[vorbis + 28] >> 4) // 2  # half of the long block's size
    else:
        longest = statistics.median_low(steps[:-1] or steps)  # the last packet is trimmed
    return min(steps) < 0 or max(steps) > longest


def _mp4_end(file: BinaryIO, start: int, size: int) -> int:
    position = start
    while position < size:
        box = read_at(file, position, 16)
        if box[4:8] == b"ftyp" and position > start:
            return position
        length = int.from_bytes(box[8:] if box[:4] == b"\0\0\0\1" else box[:4])
        if length < 8:
            break
        position += length
    return size


def _matroska_end(file: BinaryIO, start: int, size: int, head: bytes) -> int:
    """A recording made live does not give its segment's size, and so must be searched from its start."""
    at = head.find(b"\x18\x53\x80\x67") + 4
    width = 9 - int.from_bytes(head[at : at + 1]).bit_length()
    length = int.from_bytes(head[at : at + width]) % 2 ** (7 * width)
    is_known = length < 2 ** (7 * width) - 1
    return _find(file, head[:8], start + at + width + length * is_known, size)


def _pcm_part(file: BinaryIO, start: int, size: int, head: bytes) -> Part:
    """WAV, AIFF and their like. After the samples come chunks, another file, or more samples."""
    if (data_end := _wav_data_end(head)) and start + data_end >= size:  # nearly every WAV file
        return Part(start, size, is_cut_off=size - start < data_end < UNKNOWN_WAV_BYTES)
    field = head[16:24] if head.startswith(b"riff") else head[4:8]  # the size of the whole file
    claimed = int.from_bytes(field, "big" if head.startswith((b"FORM", b"RIFX")) else "little")
    end = start + claimed + (0 if head.startswith(b"riff") else 8)
    if head.startswith(b"FORM") and size + 1 < end and claimed < UNKNOWN_AIFF_BYTES:  # 1 for a pad byte
        return Part(start, size, is_cut_off=True)
    if claimed and FILE_START.match(read_at(file, end, min(12, size - end))):
        return Part(start, end)
    view = ByteRange(file, start, size)
    try:
        with soundfile.SoundFile(view) as sound:
            first = start + view.tell()
            if width := PCM_BYTES.get(sound.subtype):
                end = first + sound.frames * sound.channels * width
            elif data_end:
                end = start + data_end
            else:
                return Part(start, size)
    except (soundfile.SoundFileError, TypeError):
        return Part(start, size, needs_ffmpeg=True)
    after = _after_chunks(file, end, size, "RIFX" if head.startswith(b"RIFX") else sound.format)
    rest = read_at(file, after, SCAN_BYTES)
    if FILE_START.match(rest) or (after > end and rest.startswith(b"\xff")):
        return Part(start, after)
    if after > end or size - end <= MAX_JUNK_BYTES or (size - end < SCAN_BYTES and not any(rest)):
        return Part(start, size)
    if not width:
        return Part(start, size, needs_ffmpeg=True, ignores_length=True)
    usual = "BIG" if sound.format in ("AIFF", "AU", "CAF") else "LITTLE"
    raw = {"samplerate": sound.samplerate, "channels": sound.channels, "subtype": sound.subtype}
    raw |= {"format": "RAW", "endian": usual if sound.endian == "FILE" else sound.endian}
    return Part(first, size, raw=raw)


def _wav_data_end(head: bytes) -> int | None:
    """Where a WAV file's size field says that its samples end, if that field is in `head`."""
    position = 12
    while head.startswith(b"RIFF") and position + 8 <= len(head):
        name, length = struct.unpack_from("<4sI", head, position)
        position += 8 + length
        if name == b"data":
            return position
        position += length % 2
    return None


def _after_chunks(file: BinaryIO, position: int, size: int, kind: str) -> int:
    """Where the chunks and tags that begin at `position` end."""
    while position < size:
        head = read_at(file, position, 40)
        padding = len(head[:7]) - len(head[:7].lstrip(b"\0"))
        head, at = head[padding:], position + padding
        if FILE_START.match(head):
            return at
        if head.startswith((b"ID3\2", b"ID3\3", b"ID3\4")):
            length = id3_bytes(head)
        elif head.startswith((b"TAG", b"APETAGEX")):
            length = 128 if head.startswith(b"TAG") else size - at
        elif kind == "W64":
            length = int.from_bytes(head[16:24], "little")
        elif kind == "CAF":
            length = 12 + int.from_bytes(head[4:12])
        else:
            length = 8 + int.from_bytes(head[4:8], "big" if kind in ("AIFF", "RIFX") else "little")
        if not (re.match(rb"[\w ]{3}", head) and 8 <= length <= size - at):
            break
        position = at + length
    return position
