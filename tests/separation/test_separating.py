import itertools
import runpy
import tracemalloc

import fsspec
import numpy as np
import polars as pl
import pytest
import soundfile
import torch
from sounds import RATE, band_db, save, silence, tone

import solomix
from solomix.corpus.sources import read_sources
from solomix.errors import SolomixError
from solomix.models.separator import load_separator
from solomix.models.separator.runner import Separator

GAIN_MODULE = """
import torch

class Gain(torch.nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain, self.steps = gain, [lambda audio: audio]

    def forward(self, mixture):
        return {sign}self.gain * mixture
"""


class Identity(torch.nn.Module):
    def forward(self, mixture):
        return mixture[:, None]


class QueriedIdentity(torch.nn.Module):
    def forward(self, mixture, query):
        return mixture


class ShuffledBands(torch.nn.Module):
    """Three bands, in another order at each call."""

    def __init__(self):
        super().__init__()
        self.orders = itertools.cycle(itertools.permutations(range(3)))

    def forward(self, mixture):
        band = torch.bucketize(torch.fft.rfftfreq(mixture.shape[1], 1 / RATE), torch.tensor([500, 2000]))
        masks = band == torch.tensor(next(self.orders))[:, None]
        return torch.fft.irfft(torch.fft.rfft(mixture)[:, None] * masks, mixture.shape[1])


def noise(num_samples, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, num_samples).astype(np.float32)


def test_an_identity_model_changes_no_bit_at_any_length():
    separator = Separator(Identity(), 4_000, chunk_s=0.01, level_dbfs=-26)
    for length in range(135):
        assert np.array_equal(separator(noise(length), 4_000), noise(length)[None])


@pytest.mark.parametrize("rate_hz", [8_000, 22_050, 44_100, 96_000])
def test_an_identity_model_keeps_every_frequency_at_other_rates(rate_hz):
    separator = Separator(Identity(), chunk_s=0.2, level_dbfs=-26)
    chunk = round(0.2 * rate_hz)
    for length in (0, 1, 2, 7, chunk - 1, chunk, chunk + 1, 4 * chunk + 3):
        for audio in (noise(length), tone(0.45 * rate_hz, 1, rate_hz)[:length], np.zeros(length, np.float32)):
            np.testing.assert_allclose(separator(audio, rate_hz), audio[None], atol=1e-6)


def test_what_lies_above_the_models_band_follows_the_highest_source():
    audio = tone(100, 1, 48_000) + noise(48_000) / 20
    low, middle, high = outputs = Separator(ShuffledBands())(audio, 48_000)
    np.testing.assert_allclose(outputs.sum(0), audio, atol=1e-4)
    assert band_db(high, 9e3, 24e3, 48_000) == pytest.approx(band_db(audio, 9e3, 24e3, 48_000), abs=0.1)
    assert band_db(low + middle, 9e3, 24e3, 48_000) < band_db(audio, 9e3, 24e3, 48_000) - 30


@pytest.mark.parametrize("pause_s", [0, 3])
def test_sources_keep_their_places_even_across_a_pause(pause_s):
    sources = np.stack([tone(hz, 2.5, peak=peak) for hz, peak in ((200, 0.5), (1000, 0.02), (4000, 0.2))])
    sources *= np.hanning(sources.shape[1]) ** 0.25
    sources = np.hstack([sources, [silence(pause_s)] * 3, sources[:, ::-1]])
    outputs = Separator(ShuffledBands(), chunk_s=1)(sources.sum(0), RATE)
    assert (np.square(outputs - sources).sum(1) < np.square(sources).sum(1) / 1000).all()


def test_the_model_gets_its_training_level_and_outputs_keep_the_inputs():
    class Gate(torch.nn.Module):
        def forward(self, mixture):
            return mixture[:, None] * (abs(20 * mixture.std().log10() + 26) < 3.1)

    for gain in (1e-4, 0.03, 1):
        audio = noise(RATE) * np.float32(gain)
        assert np.array_equal(Separator(Gate(), level_dbfs=-26)(audio, RATE)[0], audio)


def test_memory_does_not_grow_with_length():
    separator, second = Separator(Identity(), chunk_s=2), noise(RATE)
    tracemalloc.start()
    total = sum(piece.shape[1] for piece in separator.stream(itertools.repeat(second[:, None], 600), RATE))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 600 * RATE and peak_bytes < 30 * second.nbytes


def test_the_digest_follows_the_weights():
    network = torch.nn.PReLU()
    before = load_separator(network).digest
    assert load_separator(network).digest == before
    network.weight.data += 1
    assert load_separator(network).digest != before


def test_the_digest_follows_a_bare_modules_settings_and_code(tmp_path):
    def digest(gain, sign):
        (path := tmp_path / f"{next(count)}.py").write_text(GAIN_MODULE.format(sign=sign))
        return load_separator(runpy.run_path(str(path))["Gain"](gain)).digest

    count = itertools.count()
    assert digest(1.0, "+") == digest(1.0, "+")
    assert len({digest(1.0, "+"), digest(0.5, "+"), digest(1.0, "-")}) == 3


def test_a_full_disk_is_named_and_leaves_nothing_behind(tmp_path):
    resource, audio = pytest.importorskip("resource"), save(tmp_path / "a.wav", noise(2_000_000))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (6_000_000, limits[1]))
    try:
        with pytest.raises(SolomixError, match=r"a\.wav cannot be written.*free space"):
            solomix.separate(Identity(), audio, tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list((tmp_path / "out" / "a").iterdir())


def test_only_its_own_drafts_are_cleared(tmp_path):
    draft = f".{'0' * 32}.draft.wav"
    own, foreign = (save(tmp_path / folder / draft, noise(9)) for folder in ("a", "mixtures"))
    solomix.separate(Identity(), save(tmp_path / "a.wav", noise(99)), tmp_path)
    assert foreign.exists() and not own.exists()


def test_files_keep_their_channels_rate_and_length_and_finished_ones_are_kept(tmp_path, word_encoder):
    audio, folder = noise(30_001), tmp_path / "in"
    save(folder / "a.wav", stereo := np.stack([audio, noise(30_001, 1) / 4], 1), 44_100, "FLOAT")
    save(folder / "deeper" / "b.flac", audio[:5], 8_000)
    model = Separator(QueriedIdentity(), text_encoder=word_encoder(), chunk_s=0.3)
    written = solomix.separate(model, folder, folder / "out", ["A dog", "../rain"])
    names = [path.relative_to(folder / "out").as_posix() for path in written]
    assert names == ["a/a-dog.wav", "a/rain.wav", "deeper/b/a-dog.wav", "deeper/b/rain.wav"]
    result, rate_hz = soundfile.read(written[0])
    assert rate_hz == 44_100 and soundfile.info(written[2]).frames == 5
    np.testing.assert_allclose(result, stereo, atol=1e-5)
    times = [path.stat().st_mtime_ns for path in written]
    assert solomix.separate(model, folder, folder / "out", ["A dog", "../rain"]) == written
    assert [path.stat().st_mtime_ns for path in written] == times


def test_mistakes_are_named_and_nothing_is_replaced(tmp_path, word_encoder):
    good, twin = save(tmp_path / "a.wav", noise(99)), save(tmp_path / "a.flac", noise(99))
    mine = save(tmp_path / "taken" / "a" / "1.wav", noise(9))
    before, queried = mine.read_bytes(), Separator(QueriedIdentity(), text_encoder=word_encoder())
    (tmp_path / "bad.wav").write_text("not audio")
    for message, model, sources, out, query in [
        ("not from this model", Identity(), good, "taken", None),
        ("would share", Identity(), [good, twin], "out", None),
        ("does not exist", Identity(), tmp_path / "no.wav", "out", None),
        ("takes no query", Identity(), good, "out", "dog"),
        ("Add a query", queried, good, "out", " "),
        ("the model gave the shape", torch.nn.ZeroPad1d(1), good, "out", None),
        ("instance of torch.nn.Module", Identity, good, "out", None),
        (
            "as with TorchScript",
            type("Opaque", (torch.nn.Module,), {"forward": torch.relu})(),
            good,
            "out",
            None,
        ),
        ("NaN", torch.nn.Threshold(9, np.nan), good, "out", None),
        ("(?s)bad.wav: is damaged.*1 other file is", Identity(), [tmp_path / "bad.wav", good], "out", None),
    ]:
        with pytest.raises(SolomixError, match=message):
            solomix.separate(model, sources, tmp_path / out, query)
    assert mine.read_bytes() == before
    assert list((tmp_path / "out").rglob("*.wav")) == [tmp_path / "out" / "a" / "1.wav"]


def images_of(separator, audio, rate_hz=RATE):
    return separator(audio, rate_hz, keep_channels=True).swapaxes(1, 2)


@pytest.mark.parametrize("rate_hz", [16_000, 44_100])
@pytest.mark.parametrize("channels", [2, 4])
def test_each_source_keeps_its_gain_and_delay_in_every_channel(channels, rate_hz):
    """One is out of phase, one is in a single channel, and one reaches the channels at different times."""
    gains = np.array([[1, -1, 1, -1], [0, 1, 0, 0], [1, 0.5, -0.2, 0.7]])[:, None, :channels]
    delays_s = np.array([[0] * 4, [0] * 4, [0, 4e-4, 1e-4, 7e-4]])[:, None, :channels]
    times_s = np.arange(round(2.5 * rate_hz))[:, None] / rate_hz
    waves = np.sin(2 * np.pi * np.array([200, 1000, 4000])[:, None, None] * (times_s - delays_s))
    images = gains * waves * np.hanning(len(times_s))[:, None] / 4
    outputs = images_of(Separator(ShuffledBands(), chunk_s=1), images.sum(0), rate_hz)
    assert (np.square(outputs - images).sum((1, 2)) < np.square(images).sum((1, 2)) / 1000).all()


@pytest.mark.parametrize("length", [3, 300, 20_001])
def test_the_outputs_add_up_to_channels_that_share_nothing(length):
    audio = np.stack([noise(length, seed) for seed in range(3)], 1)
    audio[length // 2 + 1 :] = 0
    np.testing.assert_allclose(
        images_of(Separator(ShuffledBands(), chunk_s=1), audio).sum(0), audio, atol=1e-4
    )


def test_two_equal_channels_give_what_one_gives():
    audio = noise(RATE)
    mono = Separator(ShuffledBands())(audio, RATE)
    assert np.array_equal(
        images_of(Separator(ShuffledBands()), np.stack([audio] * 2, 1)), np.stack([mono] * 2, 2)
    )


def test_stretches_of_one_file_get_folders_of_their_own(tmp_path):
    soundfile.write(file := tmp_path / "a.wav", np.linspace(-0.5, 0.5, 3 * RATE), RATE, "FLOAT")
    table = pl.DataFrame({"path": str(file), "start_s": 1.0, "end_s": [2.0, 2.5]})
    written = solomix.separate(Identity(), table, tmp_path / "out")
    assert [path.parent.name for path in written] == ["a@1.0-2.0", "a@1.0-2.5"]
    np.testing.assert_allclose(
        soundfile.read(written[0])[0], soundfile.read(file)[0][RATE : 2 * RATE], atol=1e-3
    )


def test_both_unicode_forms_of_a_query_are_one_query(tmp_path, word_encoder):
    class Gain(torch.nn.Module):
        def forward(self, mixture, query):
            return mixture * query[:, :1]

    model, forms = Separator(Gain(), text_encoder=word_encoder()), ["caf\u00e9", "cafe\u0301"]
    assert np.array_equal(*(model(noise(99), RATE, form) for form in forms))
    assert len(solomix.separate(model, save(tmp_path / "a.wav", noise(99)), tmp_path / "out", forms)) == 1


def test_results_inside_a_source_are_not_its_clips(tmp_path, caplog):
    source, out = tmp_path / "in", tmp_path / "in" / "out"
    for name in ("a.wav", "out/a/mine.wav"):
        save(source / name, noise(RATE))
    solomix.separate(Identity(), source / "a.wav", out)
    fsspec.filesystem("memory").put(str(source), "/separated", recursive=True)
    for place in (source, "memory://separated"):
        assert read_sources(place)["clip_id"].to_list() == ["a.wav", "out/a/mine.wav"]
    assert "can be a source itself" in caplog.text
    assert read_sources(out)["clip_id"].to_list() == ["a/1.wav", "a/mine.wav"]


def test_each_named_channel_gets_its_own_folder(tmp_path):
    save(tmp_path / "a.wav", channels := np.stack([noise(RATE), noise(RATE, 1)], axis=1), subtype="FLOAT")
    (tmp_path / "list.csv").write_text("path\na.wav::channel=1\na.wav::channel=2\n")
    results = solomix.separate(Identity(), tmp_path / "list.csv", tmp_path / "out")
    assert [result.parent.name for result in results] == ["a@channel1", "a@channel2"]
    np.testing.assert_allclose([soundfile.read(result)[0] for result in results], channels.T, atol=1e-6)
