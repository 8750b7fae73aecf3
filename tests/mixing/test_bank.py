import os
import pickle

import numpy as np
import pytest
from sounds import RATE, save, silence, tone

from solomix.corpus import bank as bank_module
from solomix.corpus.bank import open_bank
from solomix.corpus.sources import read_sources


def opened(folder):
    return open_bank(read_sources([folder]), [folder], RATE, workers=1)


@pytest.fixture
def decoded(monkeypatch):
    names, read = [], bank_module.read_audio
    monkeypatch.setattr(
        bank_module,
        "read_audio",
        lambda path, *rest: names.append(os.path.basename(path)) or read(path, *rest),
    )
    return names


def test_a_quiet_clip_keeps_its_level_and_its_detail(tmp_path):
    sound = tone(440, 1, peak=0.001)
    save(tmp_path / "a.wav", np.concatenate([silence(1), sound, silence(2)]), subtype="FLOAT")
    bank, _ = opened(tmp_path)
    assert bank.lead_samples == [RATE]
    np.testing.assert_allclose(bank.audio(0), sound, atol=2e-8)


def test_only_changed_clips_are_decoded_and_readers_keep_their_samples(tmp_path, decoded):
    for name in "abc":
        save(tmp_path / f"{name}.wav", tone(440, 1))
    before, _ = opened(tmp_path)
    save(tmp_path / "b.wav", tone(900, 2))
    after, _ = opened(tmp_path)
    opened(tmp_path)
    assert decoded == ["a.wav", "b.wav", "c.wav", "b.wav"]
    np.testing.assert_allclose(after.audio(1), tone(900, 2), atol=1e-4)
    np.testing.assert_allclose(before.audio(1), tone(440, 1), atol=1e-4)


def test_what_a_killed_build_left_behind_is_dropped(tmp_path):
    save(tmp_path / "a.wav", tone(440, 1))
    with (opened(tmp_path)[0].folder / "samples").open("ab") as file:
        file.write(b"half a clip")
    save(tmp_path / "b.wav", tone(900, 1))
    np.testing.assert_allclose(opened(tmp_path)[0].audio(1), tone(900, 1), atol=1e-4)


def test_bad_clips_are_named_every_time(tmp_path, caplog):
    save(tmp_path / "good.wav", tone(440, 1))
    save(tmp_path / "quiet.wav", silence(1))
    (tmp_path / "empty.wav").touch()
    for _ in range(2):
        caplog.clear()
        assert opened(tmp_path)[1]["clip_id"].to_list() == ["good.wav"]
        assert "quiet.wav is silent" in caplog.text and "empty.wav is empty" in caplog.text


def test_a_worker_gets_the_files_and_not_a_copy_of_the_audio(tmp_path):
    save(tmp_path / "a.wav", tone(440, 30))
    bank, _ = opened(tmp_path)
    sent = pickle.dumps(bank)
    assert len(sent) < 2_000
    assert np.array_equal(pickle.loads(sent).audio(0), bank.audio(0))


def test_a_shortened_bank_is_built_again(tmp_path):
    for name in "ab":
        save(tmp_path / f"{name}.wav", tone(440, 1))
    os.truncate(opened(tmp_path)[0].folder / "samples", 40_000)
    save(tmp_path / "c.wav", tone(440, 1))
    np.testing.assert_allclose(opened(tmp_path)[0].audio(1), tone(440, 1), atol=1e-4)


def test_files_alike_in_name_size_and_time_keep_their_own_audio(tmp_path):
    for name, hz in (("a", 300), ("b", 3_000)):
        os.utime(save(tmp_path / name / "1.wav", tone(hz, 1)), (0, 0))
        bank, _ = open_bank(read_sources([tmp_path / name]), [tmp_path], RATE)
        np.testing.assert_allclose(bank.audio(0), tone(hz, 1), atol=1e-4)


def test_a_constant_offset_is_not_part_of_the_sound(tmp_path):
    save(tmp_path / "a.wav", 0.05 + tone(440, 1, peak=0.01), subtype="FLOAT")
    np.testing.assert_allclose(opened(tmp_path)[0].audio(0), tone(440, 1, peak=0.01), atol=1e-5)
