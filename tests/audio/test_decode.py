import tracemalloc

import av
import numpy as np
import pytest
import soundfile
from media import noise
from sounds import RATE, band_db, encode_with_ffmpeg, save, tone

from solomix.audio.decode import DecodeError, OutOfBand, file_format, read_audio, stream_array, stream_audio


def rms(audio):
    return np.sqrt(np.mean(audio**2))


@pytest.mark.parametrize(
    ("name", "rate", "subtype"),
    [
        ("a.wav", 8_000, "ULAW"),
        ("a.wav", 44_100, "PCM_24"),
        ("a.wav", 22_050, "MS_ADPCM"),
        ("a.wav", 8_000, "GSM610"),
        ("a.wav", 192_000, "DOUBLE"),
        ("a.flac", 48_000, None),
        ("a.aiff", 11_025, None),
        ("a.ogg", 32_000, None),
        ("a.mp3", 44_100, None),
    ],
)
def test_a_tone_keeps_its_pitch_level_and_length(tmp_path, name, rate, subtype):
    audio = read_audio(save(tmp_path / name, tone(440, 2, rate), rate, subtype), RATE)
    assert audio.dtype == np.float32
    assert len(audio) / RATE == pytest.approx(2, abs=0.1)
    assert np.abs(np.fft.rfft(audio[:RATE])).argmax() == 440
    assert rms(audio[2_000:30_000]) == pytest.approx(0.5 / 2**0.5, rel=0.05)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.aiff", "a.au", "a.caf", "a.w64"])
def test_every_16_bit_value_is_the_float_that_libsndfile_gives(tmp_path, name):
    path = save(tmp_path / name, np.arange(-(2**15), 2**15, dtype=np.int16), subtype="PCM_16")
    np.testing.assert_array_equal(
        read_audio(path, RATE), soundfile.read(path, dtype="float32")[0], strict=True
    )


def test_resampling_removes_what_the_new_rate_cannot_hold(tmp_path):
    path = save(
        tmp_path / "a.wav", tone(1_000, 1, 44_100, 0.4) + tone(12_000, 1, 44_100, 0.4), 44_100, "FLOAT"
    )
    audio = read_audio(path, RATE)[800:-800]
    assert band_db(audio, 3_900, 4_100) < band_db(audio, 900, 1_100) - 80


@pytest.mark.parametrize("gains", [(1, 1), (1, -1), (1, 1, -1, 1, -1, 1)])
def test_channels_never_cancel(tmp_path, gains):
    sound = tone(300, 1)
    audio = read_audio(save(tmp_path / "a.wav", np.outer(sound, gains), subtype="FLOAT"), RATE)
    np.testing.assert_allclose(audio, sound, atol=1e-6)


def test_different_channels_are_averaged(tmp_path):
    left, right = tone(300, 1), tone(700, 1)
    audio = read_audio(save(tmp_path / "a.wav", np.stack([left, right], 1), subtype="FLOAT"), RATE)
    np.testing.assert_allclose(audio, (left + right) / 2, atol=1e-6)


@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.ogg"])
def test_the_size_of_the_pieces_changes_nothing(tmp_path, monkeypatch, name):
    path = save(tmp_path / name, tone(440, 3, 44_100), 44_100)
    whole = read_audio(path, RATE)
    for module in ("recording", "ffmpeg"):
        monkeypatch.setattr(f"solomix.audio.{module}.BLOCK_VALUES", 9_001)
    np.testing.assert_allclose(read_audio(path, RATE), whole, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.flac", "flac"), ("a.mp3", "mp3"), ("a.m4a", "aac"), ("a.aac", "aac"), ("a.mp4", "alac")],
)
def test_a_stretch_is_that_part_of_the_whole(tmp_path, name, codec):
    times = np.arange(45 * RATE) / RATE
    path = encode_with_ffmpeg(
        tmp_path / name, 0.5 * np.sin(2 * np.pi * (200 + 9 * times) * times), RATE, codec
    )
    whole = read_audio(path, RATE)
    for start_s, end_s in ((1.5, 2.25), (40.125, 42.0)):
        expected = whole[round(start_s * RATE) : round(end_s * RATE)]
        np.testing.assert_allclose(read_audio(path, RATE, start_s, end_s), expected, atol=2e-3)
    assert not len(read_audio(path, RATE, 100, 101))


def test_a_long_file_streams_in_little_memory(tmp_path):
    with soundfile.SoundFile(tmp_path / "long.wav", "w", 48_000, 2, "PCM_U8") as file:
        for _ in range(60):
            file.write(np.outer(tone(440, 10, 48_000), [1, 1]))
    tracemalloc.start()
    samples = sum(map(len, stream_audio(tmp_path / "long.wav", RATE)))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert samples == 600 * RATE
    assert peak_bytes < 40e6  # the whole file would take 230 MB


def test_a_truncated_wav_gives_what_is_there(tmp_path):
    path = save(tmp_path / "a.wav", tone(440, 2))
    path.write_bytes(path.read_bytes()[: 44 + 2 * RATE])
    assert len(read_audio(path, RATE)) == RATE


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "is empty"),
        (b"some notes" * 50, "not audio"),
        (np.random.default_rng(0).bytes(9000), "not audio"),
        (None, "No such"),
    ],
    ids=["empty", "text", "random", "missing"],
)
@pytest.mark.parametrize("name", ["bad.wav", "bad.mp3", "bad.m4a", "bad.flac"])
def test_bad_files_name_themselves_and_the_cause(tmp_path, name, content, reason):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(DecodeError, match=f"{name}.*{reason}"):
        read_audio(tmp_path / name, RATE)


def test_samples_that_are_not_numbers_are_refused(tmp_path):
    with pytest.raises(DecodeError, match="NaN"):
        read_audio(save(tmp_path / "a.wav", np.array([0.1, np.nan] * 99), subtype="FLOAT"), RATE)


def test_a_playlist_posing_as_audio_opens_nothing(tmp_path):
    save(tmp_path / "private.wav", tone(440, 1))
    (tmp_path / "a.mp3").write_text("ffconcat version 1.0\nfile private.wav\n")
    with pytest.raises(DecodeError):
        read_audio(tmp_path / "a.mp3", RATE)


def test_arrays_may_be_integers_in_either_layout():
    sound = tone(300, 1)
    pcm = np.rint(sound * 32768).astype(np.int16)
    for array in (
        pcm,
        np.stack([pcm, pcm]),
        np.stack([pcm, pcm], 1),
        pcm.astype(np.int32) << 16,
        sound[None],
    ):
        np.testing.assert_allclose(np.concatenate(list(stream_array(array, RATE, RATE))), sound, atol=1e-4)


def test_every_real_format_decodes_to_its_length(real_data):
    paths = sorted((real_data / "formats").iterdir())
    assert len(paths) == 36
    for path in paths:
        with av.open(str(path)) as container:
            seconds = sum(frame.samples / frame.sample_rate for frame in container.decode(audio=0))
        assert len(read_audio(path, RATE)) / RATE == pytest.approx(seconds, abs=1e-3), path.name


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "mp3"), ("a.m4a", "aac"), ("a.mka", "flac")])
def test_tags_that_are_not_utf8_change_nothing(tmp_path, name, codec):
    path = encode_with_ffmpeg(tmp_path / name, tone(440, 1), RATE, codec, title="cafe au lait")
    expected = read_audio(path, RATE)
    assert b"cafe au" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"cafe au", "café au".encode("latin-1")))
    np.testing.assert_array_equal(read_audio(path, RATE), expected)


@pytest.mark.parametrize("name", ["a.wav", "a.mp3"])
@pytest.mark.parametrize("opposed_from_s", [0, 12])
@pytest.mark.parametrize("lead_in", ["silence", "in phase"])
def test_opposed_channels_keep_one_sign_and_their_level(tmp_path, name, opposed_from_s, lead_in):
    sound, times_s = noise(24), np.arange(24 * RATE) / RATE
    if lead_in == "silence":
        sound *= times_s >= opposed_from_s
    sway = 0.1 * np.sin(times_s)  # each channel is the louder in turn
    right = np.where(times_s < opposed_from_s, 1, -1) * (1 - sway)
    hiss = 3e-4 * np.random.default_rng(0).standard_normal((len(sound), 2))
    path = save(tmp_path / name, sound[:, None] * np.c_[1 + sway, right] + hiss)
    stretches = {start_s: read_audio(path, RATE, start_s, start_s + 0.3) for start_s in (22.1, 12.4, 16, 9.9)}
    whole = read_audio(path, RATE)
    for start_s, stretch in stretches.items():
        np.testing.assert_array_equal(stretch, whole[round(start_s * RATE) :][: len(stretch)])
    mono, true = (audio[: len(sound)].reshape(-1, RATE // 2) for audio in (whole, sound))
    is_sounding = true.any(axis=1)
    gains = (mono * true).sum(axis=1)[is_sounding] / (true**2).sum(axis=1)[is_sounding]
    np.testing.assert_allclose(gains * np.sign(gains[-1]), 1, atol=0.1)


@pytest.mark.parametrize("name", ["a.wav", "a.mp3"])
def test_channels_can_be_kept_and_native_samples_seen(tmp_path, name):
    channels = np.stack([tone(300, 2, 44_100), -tone(700, 2, 44_100)])
    path, seen = save(tmp_path / name, channels.T, 44_100), []
    kept = read_audio(path, RATE, 0.5, 1.5, keep_channels=True, on_block=lambda *block: seen.append(block))
    assert file_format(path) == (44_100, 2)
    expected = np.stack([tone(300, 1), -tone(700, 1)])
    np.testing.assert_allclose(kept[:, 99:-99], expected[:, 99:-99], atol=0.02)
    assert {rate_hz for _, rate_hz in seen} == {44_100}
    np.testing.assert_allclose(np.concatenate([s for s, _ in seen]), channels.T[22_050:66_150], atol=0.02)
    assert read_audio(path, RATE, 9, 10, keep_channels=True).shape == (2, 0)


@pytest.mark.parametrize(("rate", "pitch_hz", "offset"), [(384_000, 50_000, 0), (44_100, 12_000, 0.2)])
def test_sound_above_the_band_is_named_as_such(tmp_path, rate, pitch_hz, offset):
    hiss = 1e-3 * np.random.default_rng(0).standard_normal(rate)
    high = save(tmp_path / "high.wav", tone(pitch_hz, 1, rate) + hiss + offset, rate)
    with pytest.raises(OutOfBand, match=r"high\.wav.*above 8,000 Hz"):
        read_audio(high, RATE, in_band=True)
    assert len(read_audio(high, rate, in_band=True)) == rate
    for low in (tone(pitch_hz, 1, rate) + tone(500, 1, rate, 0.1), hiss, np.full(rate, float(offset))):
        assert len(read_audio(save(tmp_path / "low.wav", low, rate), RATE, in_band=True)) == RATE


@pytest.mark.parametrize("channels", [1, 2])
def test_the_last_stretch_of_a_cut_off_flac_file_is_that_of_the_whole(tmp_path, channels):
    audio = np.random.default_rng(0).normal(0, 0.05, (160_000, channels))
    soundfile.write(tmp_path / "a.flac", audio, 16_000)
    content = (tmp_path / "a.flac").read_bytes()
    for name in ("a.flac", "b.flac"):  # two files, so that one read teaches the other nothing
        (tmp_path / name).write_bytes(content[: len(content) // 2])
    whole = read_audio(tmp_path / "a.flac", 16_000)
    end_s = len(whole) / 16_000
    np.testing.assert_array_equal(read_audio(tmp_path / "b.flac", 16_000, end_s - 1, end_s), whole[-16_000:])


@pytest.mark.parametrize("share", [0.5, 1])
def test_a_cut_off_aiff_file_is_named(tmp_path, caplog, share):
    soundfile.write(file := tmp_path / "a.aiff", np.full(16_000, 0.25), 16_000)
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    assert len(read_audio(file, 16_000)) == pytest.approx(share * 16_000, abs=30)
    assert ("a.aiff is cut off" in caplog.text) == (share < 1)
