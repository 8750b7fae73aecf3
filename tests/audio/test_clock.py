"""A time means the same whether a file is read whole or by stretch, and what it means to a player."""

import numpy as np
import pytest
import soundfile
from media import ffmpeg, joined, noise, offset_ms, saved_noise
from sounds import RATE

from solomix.audio import ffmpeg as ffmpeg_reader
from solomix.audio import parts as file_parts
from solomix.audio.decode import file_duration_s, read_audio

SECONDS = 14
PICTURE = ("-f", "lavfi", "-i", f"color=s=32x32:r=5:d={SECONDS}")


@pytest.fixture(autouse=True)
def seek_in_short_files(monkeypatch):
    monkeypatch.setattr(ffmpeg_reader, "SEEK_PAST_S", 2.0)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return saved_noise(tmp_path_factory.mktemp("clock") / "source.wav", SECONDS)


def assert_stretches_match(path, starts_s=(11.3, 1.25, 8.6, 12.01, 6.77)):
    stretches = [read_audio(path, RATE, start_s, start_s + 0.5) for start_s in starts_s]
    whole = read_audio(path, RATE)
    assert file_duration_s(path) == pytest.approx(len(whole) / RATE, abs=1e-3)
    for start_s, stretch in zip(starts_s, stretches, strict=True):
        assert abs(len(stretch) - RATE // 2) <= 1
        assert abs(offset_ms(stretch, whole, start_s)) < 0.1, start_s
        # A stretch has the same samples whatever was read before it.
        np.testing.assert_array_equal(read_audio(path, RATE, start_s, start_s + 0.5), stretch)
    assert not len(read_audio(path, RATE, 100, 101))
    return whole


@pytest.mark.parametrize(
    "case",
    [
        "a.mp3 -q:a 5 -ar 44100 -ac 2",
        "a.mp3 -write_xing 0",
        "a.m4a -ar 44100",
        "a.aac",
        "a.ogg -ar 44100",
        "a.opus",
        "a.webm -c:a libopus",
        "a.webm -c:a libvorbis -ar 44100",
        "a.mka -c:a aac -ar 44100",
        "a.mka -c:a flac -ar 44100",
        "a.ts -c:a aac -ar 44100",
        "a.mpg -ar 44100",
        "a.wma -ar 44100",
        "a.ac3 -ar 44100",
        "a.avi -c:a libmp3lame",
        "a.flv -c:a aac",
        "a.wav -c:a adpcm_ima_wav",
        "a.wv",
        "a.caf -c:a alac",
        "a.mov -c:a pcm_s16le",
    ],
)
def test_a_stretch_lies_where_it_does_in_the_whole(tmp_path, source, case):
    name, *options = case.split()
    whole = assert_stretches_match(ffmpeg("-i", source, *options, tmp_path / name))
    assert len(whole) / RATE == pytest.approx(SECONDS, abs=0.2)


@pytest.mark.parametrize(
    "case",
    [
        "a.mp4 aac",
        "a.mkv flac",
        "a.webm libopus",
        "a.webm libvorbis",
        "a.ts mp2",
        "a.opus libopus",
        "a.ogg libvorbis",
    ],
)
@pytest.mark.parametrize("gap_s", [0.2, 2.5])
def test_a_gap_in_the_timestamps_is_silence(tmp_path, source, case, gap_s):
    name, codec = case.split()
    cut = ("-af", f"aselect='not(between(t,3,{3 + gap_s}))'")
    whole = assert_stretches_match(ffmpeg("-i", source, *cut, "-c:a", codec, tmp_path / name))
    before, after = (offset_ms(noise(SECONDS)[at * RATE :][:RATE], whole, at) for at in (1, 10))
    assert abs(after - before) <= 1
    if gap_s > 1:
        assert not read_audio(tmp_path / name, RATE, 4.7, 5.2).any()


@pytest.mark.parametrize("case", ["a.mkv flac 3", "a.mp4 aac 3", "a.mov pcm_s16le 0.05", "a.mkv flac 6"])
def test_a_late_audio_track_starts_late(tmp_path, source, case):
    name, codec, delay_s = case.split()
    late = ("-itsoffset", delay_s, "-i", source)
    path = ffmpeg(*PICTURE, *late, "-c:v", "mpeg4", "-c:a", codec, tmp_path / name)
    whole = assert_stretches_match(path, (11.3, 6.5))
    assert abs(offset_ms(noise(SECONDS)[RATE : 2 * RATE], whole, 1 + float(delay_s))) <= 1


@pytest.mark.parametrize(
    ("suffix", "second_rate_hz"),
    [(suffix, 48_000) for suffix in ("wav", "aiff", "au", "w64", "caf", "flac", "ogg", "opus", "mp3", "aac")]
    + [(suffix, RATE) for suffix in ("opus", "m4a", "mka", "webm", "ts")],
)
def test_joined_files_give_all_their_audio(tmp_path, suffix, second_rate_hz):
    first, second = (saved_noise(tmp_path / f"{seconds}.wav", seconds) for seconds in (5, 9))
    parts = tmp_path / f"a.{suffix}", tmp_path / f"b.{suffix}"
    # With `bitexact`, both links of an Ogg chain have one serial number.
    form = ("-ar", second_rate_hz, "-ac", 1 + (second_rate_hz != RATE), "-fflags", "+bitexact")
    ffmpeg("-i", first, "-i", second, "-map", 0, "-fflags", "+bitexact", parts[0], "-map", 1, *form, parts[1])
    whole = assert_stretches_match(joined(tmp_path / f"both.{suffix}", *parts))
    assert len(whole) / RATE == pytest.approx(14, abs=0.35)
    assert abs(offset_ms(noise(9)[7 * RATE : 8 * RATE], whole, 12)) < 350


def test_a_picture_between_joined_mp3_files_is_not_played(tmp_path, source):
    picture = np.random.default_rng(0).bytes(40_000)
    tag = b"ID3\3\0\0" + bytes(len(picture) >> shift & 127 for shift in (21, 14, 7, 0)) + picture
    part = ffmpeg("-i", source, "-id3v2_version", 0, tmp_path / "a.mp3").read_bytes()
    first = ffmpeg("-i", saved_noise(tmp_path / "b.wav", 5), tmp_path / "b.mp3").read_bytes()
    (path := tmp_path / "both.mp3").write_bytes(first + b"TAG".ljust(128) + tag + part)
    whole = assert_stretches_match(path, (10.0, 16.0, 3.0))
    assert len(whole) / RATE == pytest.approx(5 + SECONDS, abs=1)
    assert abs(whole).max() < 1.2 * max(abs(noise(5)).max(), abs(noise(SECONDS)).max())


@pytest.mark.parametrize(
    "case",
    [
        "wav PCM_16",
        "wav PCM_24",
        "wav FLOAT",
        "wav ULAW",
        "wav IMA_ADPCM",
        "aiff PCM_16",
        "au PCM_16",
        "rf64 PCM_16",
        "w64 PCM_16",
        "flac PCM_16",
    ],
)
@pytest.mark.parametrize("claimed_s", [0, 1, 2.7])
def test_a_size_field_that_is_too_small_loses_nothing(tmp_path, case, claimed_s):
    suffix, subtype = case.split()
    path, early = tmp_path / f"a.{suffix}", tmp_path / f"early.{suffix}"
    sound = np.stack([noise(3), noise(3)[::-1]], axis=1)
    soundfile.write(path, sound, RATE, subtype)
    soundfile.write(early, sound[: int(claimed_s * RATE)], RATE, subtype)
    expected, content, header = read_audio(path, RATE), path.read_bytes(), early.read_bytes()
    if suffix == "flac":
        header = content[:22] + int(claimed_s * RATE).to_bytes(4)
    header_bytes = {"au": 24, "flac": 26, "aiff": 54, "w64": 104}.get(suffix) or content.find(b"data") + 8
    path.write_bytes(header[:header_bytes] + content[header_bytes:])
    np.testing.assert_allclose(read_audio(path, RATE), expected, atol=0.02 * ("ADPCM" in subtype))
    assert len(read_audio(path, RATE, 2.75, 3.0)) == RATE // 4


@pytest.mark.parametrize(
    "trailer",
    [b"LIST" + (999).to_bytes(4, "little") + b"x" * 999 + b"\0", bytes(5000), b"TAG".ljust(128), b"junk"],
)
def test_what_follows_a_wav_files_samples_is_not_sound(tmp_path, trailer):
    path = saved_noise(tmp_path / "a.wav", 1)
    path.write_bytes(path.read_bytes() + trailer)
    assert len(read_audio(path, RATE)) == RATE


@pytest.mark.parametrize("name", ["a.opus", "a.ogg", "a.wav", "a.flac", "a.mp3", "a.m4a"])
def test_a_cut_off_file_gives_what_is_there_and_says_so(tmp_path, source, name, caplog):
    content = (path := ffmpeg("-i", source, "-movflags", "faststart", tmp_path / name)).read_bytes()
    read_audio(path, RATE)
    assert not caplog.text
    path.write_bytes(content[: len(content) // 2])
    assert len(read_audio(path, RATE)) / RATE == pytest.approx(SECONDS / 2, abs=1.6)
    assert f"{name} is cut off" in caplog.text


def test_a_late_stretch_of_an_mp3_does_not_read_all_before_it_again(tmp_path, source, monkeypatch):
    part = ffmpeg("-i", source, "-write_xing", 0, "-id3v2_version", 0, "-b:a", "128k", tmp_path / "a.mp3")
    path = joined(tmp_path / "long.mp3", *[part] * 40)
    read_audio(path, RATE, 550, 551)
    sizes, read_at = [], file_parts.read_at
    monkeypatch.setattr(file_parts, "read_at", lambda *args: sizes.append(args[2]) or read_at(*args))
    assert len(read_audio(path, RATE, 500, 501)) == RATE
    assert 0 < sum(sizes) < path.stat().st_size / 50
