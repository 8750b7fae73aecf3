import tracemalloc

import numpy as np
import polars as pl
import pytest
import soundfile
from sounds import active_db, save, tone

import solomix
from solomix import SolomixError
from solomix.mixing import writer


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.wav")}


def test_files_sum_keep_their_levels_and_render_again(awkward_corpus, tmp_path):
    solomix.mix(awkward_corpus, tmp_path, 40, seconds=1, num_sources=(1, 3), base_dbfs=-3)
    table, mixer = pl.read_parquet(tmp_path / "mixtures.parquet"), solomix.Mixer(awkward_corpus)
    assert table["index"].to_list() == list(range(40))
    for row in table.to_dicts():
        mixture, *stems = (soundfile.read(tmp_path / name)[0] for name in (row["mixture"], *row["stems"]))
        assert np.abs(sum(stems) - mixture).max() < 1e-6 and np.abs(mixture).max() < 1
        np.testing.assert_allclose(
            [active_db(stem) - active_db(stems[0]) for stem in stems], row["level_db"], atol=0.1
        )
        assert np.array_equal(mixer.render(row["recipe"]).stems, stems)
        assert row["labels"] == [clip_id.split("/")[0] for clip_id in row["clip_ids"]]


def test_a_stopped_and_extended_set_equals_an_unbroken_one(awkward_corpus, tmp_path, monkeypatch):
    whole = solomix.mix(awkward_corpus, tmp_path / "whole", 90, seconds=0.2, workers=2)
    written, write = [], writer.write_wav

    def write_until_full(path, *rest):
        if len(written) == 130:
            raise OSError("No space left on device")
        written.append(path)
        write(path, *rest)

    monkeypatch.setattr(writer, "write_wav", write_until_full)
    monkeypatch.setattr(writer, "MIXTURES_PER_BATCH", 32)
    with pytest.raises(OSError):
        solomix.mix(awkward_corpus, tmp_path / "broken", 70, seconds=0.2, workers=1)
    monkeypatch.undo()
    first, lost = written[0].stat().st_mtime_ns, written[4]
    lost.unlink()
    resumed = solomix.mix(awkward_corpus, tmp_path / "broken", 90, seconds=0.2, workers=1)
    assert written[0].stat().st_mtime_ns == first
    assert resumed.table.equals(whole.table) and contents(resumed.folder) == contents(whole.folder)


@pytest.mark.parametrize(
    ("change", "message"), [({"seed": 1}, r"other settings \(seed\)"), ({"count": 2}, "holds 3")]
)
def test_a_set_is_never_blended_or_cut_short(awkward_corpus, tmp_path, change, message):
    solomix.mix(awkward_corpus, tmp_path, 3, seconds=0.2)
    before = contents(tmp_path)
    with pytest.raises(SolomixError, match=message):
        solomix.mix(awkward_corpus, tmp_path, **{"count": 3, "seconds": 0.2} | change)
    assert contents(tmp_path) == before


def test_a_users_audio_folder_is_never_written_into(awkward_corpus, tmp_path):
    save(tmp_path / "audio" / "000" / "000000.wav", tone(440, 1))
    before = contents(tmp_path)
    with pytest.raises(SolomixError, match="not from this command"):
        solomix.mix(awkward_corpus, tmp_path, 1)
    assert contents(tmp_path) == before


def test_the_report_plays_every_stem_and_keeps_labels_as_text(tmp_path):
    for label in ("dog <b onclick=x>", "rain"):
        save(tmp_path / "corpus" / label / "0.wav", tone(440, 1))
    solomix.mix(tmp_path / "corpus", tmp_path / "out", 2, seconds=1, strategy="random")
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert page.count("<audio") == 6 and page.count("<polyline") == 4
    assert "dog &lt;b onclick=x&gt;" in page and "<b onclick" not in page


@pytest.mark.parametrize("kept_bytes", [0, 44, -1])
def test_an_empty_or_cut_file_is_made_again(awkward_corpus, tmp_path, kept_bytes):
    mixtures = solomix.mix(awkward_corpus, tmp_path, 3, seconds=0.2)
    whole, path = contents(tmp_path), tmp_path / mixtures.table["stems"][1][1]
    untouched = (tmp_path / mixtures.table["mixture"][0]).stat().st_mtime_ns
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(SolomixError, match=path.name):
        mixtures[1]
    solomix.mix(awkward_corpus, tmp_path, 3, seconds=0.2)
    assert (
        contents(tmp_path) == whole
        and (tmp_path / mixtures.table["mixture"][0]).stat().st_mtime_ns == untouched
    )


def test_a_huge_count_needs_no_memory_before_the_first_file(awkward_corpus, tmp_path, monkeypatch):
    def stop(*_):
        raise OSError(tracemalloc.get_traced_memory()[1])

    solomix.Mixer(awkward_corpus)
    monkeypatch.setattr(writer, "write_wav", stop)
    tracemalloc.start()
    try:
        with pytest.raises(OSError) as caught:
            solomix.mix(awkward_corpus, tmp_path, 10**8, seconds=0.2, workers=1)
    finally:
        tracemalloc.stop()
    assert caught.value.args[0] < 50e6
