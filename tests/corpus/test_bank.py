import os
import pickle
import shutil

import numpy as np
import pytest
from sounds import RATE, save, silence, tone

from solomix.corpus import bank_files
from solomix.corpus.bank import open_bank
from solomix.corpus.sources import read_sources
from solomix.errors import SolomixError
from solomix.io.cache import cache_entries, prune_cache


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SOLOMIX_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
    return folder


def opened(folder):
    return open_bank(read_sources([folder]), RATE, workers=1)


@pytest.fixture
def decoded(monkeypatch):
    names, read = [], bank_files.stream_audio
    monkeypatch.setattr(
        bank_files,
        "stream_audio",
        lambda path, *rest, **options: names.append(os.path.basename(path)) or read(path, *rest, **options),
    )
    return names


def test_a_quiet_clip_keeps_its_level_and_its_detail(tmp_path):
    sound = tone(440, 1, peak=0.001)
    save(tmp_path / "a.wav", np.concatenate([silence(1), sound, silence(2)]), subtype="FLOAT")
    bank, _ = opened(tmp_path)
    assert bank.lead_samples == [RATE]
    np.testing.assert_allclose(bank.audio(0), sound, atol=2e-8)


def test_only_changed_clips_are_decoded_and_readers_keep_their_samples(tmp_path, decoded):
    for name, hz in zip("abc", (300, 440, 500), strict=True):
        save(tmp_path / f"{name}.wav", tone(hz, 1))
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
    os.truncate(opened(tmp_path)[0].folder / "samples", 20_000)
    save(tmp_path / "c.wav", tone(440, 1))
    np.testing.assert_allclose(opened(tmp_path)[0].audio(1), tone(440, 1), atol=1e-4)


def test_files_alike_in_name_size_and_time_keep_their_own_audio(tmp_path):
    for name, hz in (("a", 300), ("b", 3_000)):
        os.utime(save(tmp_path / name / "1.wav", tone(hz, 1)), (0, 0))
        bank, _ = open_bank(read_sources([tmp_path / name]), RATE)
        np.testing.assert_allclose(bank.audio(0), tone(hz, 1), atol=1e-4)


def test_a_constant_offset_is_not_part_of_the_sound(tmp_path):
    save(tmp_path / "a.wav", 0.05 + tone(440, 1, peak=0.01), subtype="FLOAT")
    np.testing.assert_allclose(opened(tmp_path)[0].audio(0), tone(440, 1, peak=0.01), atol=1e-5)


def test_a_touched_renamed_or_copied_corpus_adds_nothing(tmp_path, decoded):
    file = save(tmp_path / "one" / "a.wav", tone(440, 1))
    first, _ = opened(file.parent)
    os.utime(file, (0, 0))
    shutil.copy(file, file.with_name("again.wav"))
    second, _ = opened(file.parent.rename(tmp_path / "two"))
    assert decoded == ["a.wav"]
    assert second.fingerprints == first.fingerprints * 2
    assert (second.folder / "samples").stat().st_size == 2 * RATE


def test_a_clip_of_many_chunks_is_stored_as_one_of_one_chunk(tmp_path, monkeypatch):
    sound = np.concatenate([silence(0.5), tone(440, 1, peak=0.1), tone(900, 0.33), silence(0.7)])
    save(tmp_path / "a.wav", sound + np.float32(0.05), subtype="FLOAT")
    whole, _ = opened(tmp_path)
    monkeypatch.setenv("SOLOMIX_CACHE", str(tmp_path / ".other"))
    monkeypatch.setattr(bank_files, "CHUNK_BLOCKS", 7)
    chunked, _ = opened(tmp_path)
    assert (chunked.lead_samples, chunked.num_blocks) == (whole.lead_samples, whole.num_blocks)
    assert whole.lead_samples == [RATE // 2]
    np.testing.assert_allclose(chunked.audio(0), whole.audio(0), atol=2e-5)
    np.testing.assert_allclose(chunked.powers, whole.powers, rtol=1e-3)


def test_audio_that_changes_while_it_is_decoded_is_not_kept(tmp_path, monkeypatch):
    file, stream = save(tmp_path / "a.wav", tone(440, 1)), bank_files.stream_audio
    with monkeypatch.context() as patch:
        patch.setattr(
            bank_files, "stream_audio", lambda *clip, **_: save(file, tone(900, 1)) and stream(*clip)
        )
        with pytest.raises(SolomixError, match="changed while"):
            opened(tmp_path)
    save(file, tone(440, 1))
    np.testing.assert_allclose(opened(tmp_path)[0].audio(0), tone(440, 1), atol=1e-4)


def test_a_complete_bank_is_read_without_writing(tmp_path, cache, monkeypatch, decoded):
    save(tmp_path / "a.wav", tone(440, 1))
    (tmp_path / "broken.wav").write_text("not audio")
    opened(tmp_path)

    def state():
        return {file: file.stat().st_mtime_ns for file in (cache / "banks").rglob("*")}

    before = state()
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # root ignores permissions
    np.testing.assert_allclose(opened(tmp_path)[0].audio(0), tone(440, 1), atol=1e-4)
    assert state() == before and len(decoded) == 2


def test_pruning_spares_what_is_in_use_recent_costly_or_not_ours(tmp_path, cache):
    save(tmp_path / "a.wav", tone(440, 1))
    bank, _ = opened(tmp_path)
    answers, mine = cache / "judges" / f"v1-{'a' * 24}.sqlite", cache / "models" / "mine.pt"
    for file in (answers, mine):
        file.parent.mkdir()
        file.write_text("kept")
    removed, spared = prune_cache(["banks"])
    assert not removed and spared[0].size_bytes > 2 * RATE
    assert pickle.loads(pickle.dumps(bank)).audio(0).any()
    del bank
    assert prune_cache(unused_days=1) == ([], [])
    assert [entry.kind for entry in prune_cache()[0]] == ["banks"]
    assert answers.exists() and mine.exists()
    prune_cache(["judges"])
    assert not cache_entries(["banks", "judges"])
    assert opened(tmp_path)[0].audio(0).any()
