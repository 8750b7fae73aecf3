"""A run's multi-source clips stay as interference, and its likeliest solo clips are the targets."""

import json
from collections import Counter

import polars as pl
import pytest
from sounds import save, silence, tone

import solomix
from solomix.corpus.sources import read_sources
from solomix.corpus.table import RUN_CLIPS, RUN_SEGMENTS
from solomix.errors import SolomixError
from solomix.mixing.target_weights import target_weights
from solomix.separation.band_task import BandTask

MIXING = {"seconds": 0.25, "strategy": "random", "workers": 1}


@pytest.fixture(scope="module")
def run(tones, tmp_path_factory):
    """Every bird is called multi, and so is every second take of the others."""
    folder = solomix.curate(tones, tmp_path_factory.mktemp("run"), threshold=0, drop="none", workers=1).folder
    is_single = (pl.col("label") != "bird") & pl.col("clip_id").str.contains(r"[02468]\.wav")
    clips, settings = RUN_CLIPS.read(path := folder / "clips.parquet"), RUN_CLIPS.settings(path)
    clips = clips.with_columns(
        p_single=pl.when(is_single).then(0.95).otherwise(0.05),
        verdict=pl.when(is_single).then(pl.lit("single")).otherwise(pl.lit("multi")),
    )
    RUN_CLIPS.write(path, clips, settings | {"threshold": 0.5})
    RUN_SEGMENTS.write(
        path := folder / "segments.parquet", RUN_SEGMENTS.read(path), settings | {"threshold": 0.5}
    )
    return folder


def test_a_mixer_keeps_to_solo_clips_unless_it_is_asked(run):
    assert set(solomix.Mixer(run, **MIXING).clips["label"]) == {"dog", "bell"}


@pytest.mark.parametrize("scene", [None, "lass"])
def test_multi_clips_interfere_and_no_class_is_emptied(run, scene):
    mixer = solomix.Mixer(run, scene=scene, keep_multi=True, **MIXING)
    assert len(mixer) == len(mixer.clips) == 42
    solo = set(read_sources(run)["clip_id"])
    bases, others = zip(*(mixer.recipe(index).stems[:2] for index in range(900)), strict=True)
    # A bird has 6 turns, and the other classes' clips have 20 if solo and 1 if not.
    shares = {label: count / 900 for label, count in Counter(stem.label for stem in bases).items()}
    assert shares == pytest.approx({"bird": 6 / 27, "dog": 10.5 / 27, "bell": 10.5 / 27}, abs=0.02)
    for stems, low, high in ((bases, 0.93, 0.97), (others, 0.4, 0.6)):
        is_solo = [stem.clip_id in solo for stem in stems if stem.label != "bird"]
        assert low < sum(is_solo) / len(is_solo) < high


def test_weights_follow_the_detector_in_a_class_of_one_and_spare_clips_of_no_run():
    clips = pl.DataFrame({"label": ["a", "b", "c"], "p_solo": [0.0, 1.0, None]})
    doubted, solo, plain = target_weights(clips)
    assert 0 < doubted < 0.15 and 1 < solo < 2 and plain == 1
    assert target_weights(clips.drop("p_solo")) is None


def test_training_keeps_multi_clips_but_a_folder_of_the_first_release_goes_on_without(
    run, tmp_path, monkeypatch, word_encoder
):
    seen, batch = [], BandTask.batch
    monkeypatch.setattr(BandTask, "batch", lambda task, at: seen.append(batch(task, at)) or seen[-1])

    def train(out, **more):
        keys = MIXING | {"validation_mixtures": 2, "text_encoder": word_encoder(), "allow_same_label": True}
        return solomix.train_separator(run, tmp_path / out, steps=1, **keys, **more)

    assert "bird" in train("new")["labels"] and seen[0].weights.min() < 0.2 < 1 < seen[0].weights.max()
    old = train("old", keep_multi=False)
    assert "bird" not in old["labels"]
    with pytest.raises(SolomixError, match="keep_multi was False, not True"):
        train("old")
    del old["keep_multi"]
    (tmp_path / "old" / "separator.json").write_text(json.dumps(old))
    assert train("old") == old


def test_a_clip_too_short_for_the_detector_is_kept_with_the_usual_weight(tmp_path):
    for name, seconds in ("long", 1), ("short", 0.3):
        save(tmp_path / "clips" / "bell" / f"{name}.wav", tone(900 * seconds, seconds))
    save(tmp_path / "clips" / "bell" / "silent.wav", silence(1))
    clips = read_sources(solomix.curate(tmp_path / "clips", tmp_path / "run", workers=1), keep_multi=True)
    assert clips["clip_id"].to_list() == ["bell/long.wav", "bell/short.wav"] and target_weights(clips)[1] == 1
