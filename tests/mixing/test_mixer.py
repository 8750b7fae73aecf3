import shutil
from collections import Counter

import numpy as np
import polars as pl
import pyloudnorm
import pytest
import soundfile
from sounds import (
    LABELS,
    RATE,
    active_db,
    band_db,
    save,
    silence,
    sounding_frames,
    tone,
    write_awkward_corpus,
)

from solomix import Mixer, Recipe, SolomixError
from solomix.corpus.sources import read_sources
from solomix.corpus.table import RUN_CLIPS, RUN_SEGMENTS
from solomix.mixing.recipe import Stem


def noise(seconds, seed=0):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, round(seconds * RATE))


def corpus_of(folder, **sounds):
    for label, audio in sounds.items():
        save(folder / label / "0.wav", audio)
    return folder


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"seconds": 1, "num_sources": (1, 5), "strategy": "random"},
        {"seconds": 2.048, "num_sources": 3, "strategy": "shuffled", "base_dbfs": -3},
        {"seconds": 0.1, "gamma_db": 40},
        {"seconds": 3, "rate_hz": 22_050},
        {"seconds": 3, "rate_hz": 11_025, "physical": True, "num_sources": 3},
    ],
    ids=str,
)
def test_every_mixture_keeps_the_promises(awkward_corpus, options):
    mixer, rate = Mixer(awkward_corpus, seed=7, **options), options.get("rate_hz", RATE)
    for index in range(120):
        made = mixer[index]
        assert made.mixture.dtype == made.stems.dtype == np.float32
        assert made.stems.shape == (len(made.captions), round(options.get("seconds", 10) * rate))
        assert np.abs(made.stems.astype(float).sum(axis=0) - made.mixture).max() < 1e-6
        assert max(np.abs(made.mixture).max(), np.abs(made.stems).max()) < 1
        assert len(set(made.captions)) == len(made.captions)
        measured_db = np.array([active_db(stem, rate) for stem in made.stems])
        np.testing.assert_allclose(measured_db - measured_db[0], made.level_db, atol=0.1)
        assert measured_db[0] > -90
        for stem in made.stems[1:]:
            assert (sounding_frames(stem, rate) & sounding_frames(made.stems[0], rate)).any()
        assert np.array_equal(mixer.render(made.recipe.to_json()).stems, made.stems)


def test_a_stem_is_its_file_times_its_gain(awkward_corpus):
    for made in Mixer(awkward_corpus, seconds=2, length=20):
        for stem, step, gain in zip(made.stems, made.recipe.stems, made.gains, strict=True):
            part, _ = soundfile.read(awkward_corpus / step.clip_id, step.num_samples, step.start_sample)
            expected = np.zeros(len(stem))
            expected[step.onset_sample :][: len(part)] = gain * part
            np.testing.assert_allclose(stem, expected, atol=3e-4 * np.abs(expected).max())


def test_whole_window_energy_follows_the_papers_formula(awkward_corpus):
    for made in Mixer(awkward_corpus, measure="window", length=20):
        base, candidate = np.sum(made.stems.astype(float) ** 2, axis=1)
        assert candidate / base == pytest.approx(10 ** (made.level_db[1] / 10), rel=1e-4)


def test_lufs_levels_agree_with_a_meter_even_for_a_click(tmp_path):
    over_faint_floor = np.concatenate([noise(0.3), noise(0.5) / 8, noise(3.2) / 250])
    corpus = corpus_of(tmp_path, dog=noise(0.1), cat=over_faint_floor, rain=noise(4, 1), bell=tone(100, 2))
    for made in Mixer(corpus, seconds=4, measure="lufs", length=24):
        base, candidate = (pyloudnorm.Meter(RATE).integrated_loudness(stem) for stem in made.stems)
        assert candidate - base == pytest.approx(made.level_db[1], abs=0.1)


def test_silence_around_an_event_does_not_change_its_level(tmp_path):
    corpus = corpus_of(tmp_path, dog=np.concatenate([silence(4), noise(1), silence(5)]), rain=noise(10, 1))
    for made in Mixer(corpus, gamma_db=0, length=4):
        powers = [np.mean(stem[stem != 0] ** 2) for stem in made.stems]
        np.testing.assert_allclose(10 * np.log10(powers), -26, atol=0.1)


def test_the_level_is_that_of_the_excerpt_and_not_of_the_file(tmp_path):
    corpus = corpus_of(tmp_path, dog=np.concatenate([noise(1), noise(9) / 30]), rain=noise(10, 1))
    stems = (Stem("rain/0.wav", 0, RATE, 0), Stem("dog/0.wav", 5 * RATE + 7, RATE - 9, 9, level_db=-6))
    rain, dog = Mixer(corpus).render(Recipe(stems, RATE, RATE)).stems
    assert 20 * np.log10(dog.std() / rain.std()) == pytest.approx(-6, abs=0.1)


def test_a_crop_never_lands_in_silence(tmp_path):
    sparse = np.concatenate([noise(0.2), silence(60), noise(0.2) / 200])
    for made in Mixer(corpus_of(tmp_path, dog=sparse, cat=sparse[::-1]), seconds=1, length=40):
        assert max(made.gains) < 5


def test_activity_says_when_each_stem_sounds(tmp_path):
    corpus = corpus_of(tmp_path, dog=np.concatenate([noise(1), silence(2), noise(0.5)]), rain=noise(9, 1))
    made = Mixer(corpus).render(Recipe((Stem("dog/0.wav", 0, 56_000, 2 * RATE),), 10 * RATE, RATE))
    assert made.activity_s[0].tolist() == [[2, 3], [5, 5.5]]


def test_mixtures_depend_on_seed_epoch_and_index_alone(awkward_corpus, tmp_path):
    mixer = Mixer(awkward_corpus, seconds=1)
    first = [mixer[index].mixture.tobytes() for index in range(40)]
    elsewhere = Mixer(write_awkward_corpus(tmp_path / "moved", order=-1), seconds=1)
    assert [elsewhere[index].mixture.tobytes() for index in reversed(range(40))] == first[::-1]
    mixer.set_epoch(1)
    others = [
        each[index].mixture.tobytes()
        for each in (mixer, Mixer(awkward_corpus, 1, seed=1))
        for index in range(40)
    ]
    assert len({*first, *others}) == 120


def test_every_clip_is_a_base_before_any_repeats(awkward_corpus):
    mixer = Mixer(awkward_corpus)
    laps = [[mixer.recipe(30 * lap + turn).stems[0].clip_id for turn in range(30)] for lap in range(2)]
    assert len(mixer) == len(set(laps[0])) == len(set(laps[1])) == 30 and laps[0] != laps[1]


@pytest.fixture
def ordered_judge(tmp_path):
    """A candidate later in LABELS than the base is far. An earlier one is close, or same if adjacent."""
    rows = [
        f"{base},{other},{'far' if j > i else 'same' if j == i - 1 else 'close'}"
        for i, base in enumerate(LABELS)
        for j, other in enumerate(LABELS)
        if i != j
    ]
    (tmp_path / "judge.csv").write_text("\n".join(["base,candidate,answer", *rows]))
    return tmp_path / "judge.csv"


def test_strategies_set_levels_as_the_paper_says(awkward_corpus, ordered_judge):
    stems = {}
    for strategy in ("distance", "shuffled", "random"):
        mixer = Mixer(awkward_corpus, strategy=strategy, judge=ordered_judge, gamma_db=12)
        stems[strategy] = [mixer.recipe(index).stems for index in range(3_000)]
    for strategy, pairs in stems.items():
        level_db = np.array([candidate.level_db for _, candidate in pairs])
        gap = np.array([LABELS.index(base.caption) - LABELS.index(other.caption) for base, other in pairs])
        follows = np.sign(level_db) == np.where(gap == 1, 0, np.sign(gap))
        assert follows.all() if strategy == "distance" else follows.mean() < 0.5
        shares = [np.mean(level_db < 0), np.mean(level_db == 0), np.mean(level_db > 0)]
        np.testing.assert_allclose(
            shares, [0.5, 0, 0.5] if strategy == "random" else [1 / 2, 1 / 6, 1 / 3], atol=0.03
        )
        sizes_db = np.abs(level_db[level_db != 0])
        np.testing.assert_allclose(np.quantile(sizes_db, [0, 0.25, 0.5, 0.75, 1]), [0, 3, 6, 9, 12], atol=0.5)


def test_strategies_share_their_clips_their_times_and_their_rooms(awkward_corpus):
    mixers = [
        Mixer(awkward_corpus, strategy=name, physical=True) for name in ("distance", "shuffled", "random")
    ]
    for index in range(50):
        assert len({mixer.recipe(index).stems[0] for mixer in mixers}) == 1
        assert len({tuple(stem[:4] for stem in mixer.recipe(index).stems) for mixer in mixers}) == 1


def pairs_in(mixer, count=300):
    return Counter(frozenset(stem.clip_id[0] for stem in mixer.recipe(index).stems) for index in range(count))


def manifest(folder, header, *rows):
    for number, row in enumerate(rows):
        save(folder / row.split(",")[0], noise(1, number))
    (folder / "clips.csv").write_text("\n".join([header, *rows]))
    return folder


def test_sources_never_share_a_recording_or_a_kind_of_sound(tmp_path):
    rows = ("a.wav,Bark,1", "b.wav,dog,2", "c.wav,Rain,1", "d.wav,rain,3")
    pairs = pairs_in(Mixer(manifest(tmp_path, "path,label,recording", *rows)))
    assert set(pairs) == {frozenset("ad"), frozenset("bc"), frozenset("bd")}


def test_one_caption_is_never_two_sources_nor_its_own_absent_query(tmp_path):
    rows = [
        f"{text[0]}{take}.wav,{text}"
        for text in ("dog barks", "cat meows", "rain falls")
        for take in range(3)
    ]
    corpus = manifest(tmp_path, "path,caption", *rows)
    for made in Mixer(corpus, seconds=1, absent_share=1, length=40):
        assert len({made.query, *made.captions}) == 3
    alike = list(Mixer(corpus, seconds=1, absent_share=1, allow_same_label=True, length=40))
    assert {len(set(made.captions)) for made in alike} == {1, 2}
    assert not any(made.query in made.captions for made in alike)


def test_a_segment_is_not_mixed_with_what_it_may_be(tmp_path):
    rows = ("a.wav,dog", "b.wav,rain", "c.wav,cat", "d.wav,dog")
    clips = read_sources([manifest(tmp_path / "corpus", "path,label", *rows)])
    verdict = pl.Series(["single"] * 3 + ["multi"])
    run = clips.with_columns(duration_s=1.0, p_single=0.5, verdict=verdict, reason=pl.lit(""))
    RUN_CLIPS.write(tmp_path / "run" / "clips.parquet", run)
    segment = clips[3].select("clip_id", "path", start_s=0.0, end_s=0.5, p_single=0.9)
    RUN_SEGMENTS.write(tmp_path / "run" / "segments.parquet", segment)
    made = [
        each for each in Mixer(tmp_path / "run", 1, absent_share=0.5, length=200) if None in each.captions
    ]
    assert {each.query for each in made} == {each.captions[0] for each in made} == {"rain", "cat"}


def test_stretches_of_one_file_in_two_manifests_are_one_recording(tmp_path):
    for name, row in {"a": "x.wav,dog,0,1", "b": "x.wav,rain,0.5,1.5"}.items():
        (tmp_path / f"{name}.csv").write_text(f"path,label,start_s,end_s\n{row}")
    save(tmp_path / "x.wav", noise(2))
    with pytest.raises(SolomixError, match="1 recording"):
        Mixer([tmp_path / "a.csv", tmp_path / "b.csv"])


def test_numpy_numbers_work_like_plain_ones(awkward_corpus):
    options = {"seed": 3, "rate_hz": 8_000, "gamma_db": 10, "seconds": 1, "length": 5}
    plain = Mixer(awkward_corpus, **options).recipe(2, 1)
    typed = Mixer(awkward_corpus, **{name: np.int64(value) for name, value in options.items()})
    assert typed.recipe(np.int64(2), np.int32(1)).to_json() == plain.to_json()
    with pytest.raises(SolomixError, match=r"no setting 'sample_rate'.*rate_hz"):
        Mixer(awkward_corpus, sample_rate=8_000)


def test_a_rare_partner_is_always_found(tmp_path):
    for number in range(150):
        save(tmp_path / "dog" / f"{number}.wav", noise(0.1, number))
    save(tmp_path / "rain" / "0.wav", noise(0.1))
    assert set(pairs_in(Mixer(tmp_path))) == {frozenset("dr")}


def test_same_setting_keeps_the_sea_out_of_the_office(tmp_path):
    rows = ("a.wav,Computer keyboard", "b.wav,Printer", "c.wav,Waves_and_surf", "d.wav,Gull_and_seagull")
    corpus = manifest(tmp_path, "path,label", *rows)
    assert set(pairs_in(Mixer(corpus, same_setting=True))) == {frozenset("ab"), frozenset("cd")}
    assert len(pairs_in(Mixer(corpus))) == 6


def test_a_clip_with_no_label_is_never_asked_for(tmp_path, caplog):
    mixer = Mixer(manifest(tmp_path, "path,label", "a.wav,dog", "b.wav,rain", "c.wav,"))
    stems = [mixer.recipe(index).stems for index in range(60)]
    assert {base.clip_id for base, _ in stems} == {"a.wav", "b.wav"}
    assert {(other.caption, other.distance) for _, other in stems if other.clip_id == "c.wav"} == {
        (None, None)
    }
    assert "no label" in caplog.text


def test_an_absent_query_names_no_sound_in_the_mixture(awkward_corpus):
    made = list(Mixer(awkward_corpus, seconds=1, absent_share=0.3, length=300))
    for each in made:
        assert each.query in LABELS
        assert (each.query not in each.captions) == each.recipe.query_is_absent == (not each.target.any())
    assert np.mean([each.recipe.query_is_absent for each in made]) == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize("background_s", [3, 20])
def test_a_background_lasts_the_whole_mixture(awkward_corpus, tmp_path, background_s):
    backgrounds = corpus_of(tmp_path, wind=noise(background_s))
    for made in Mixer(
        awkward_corpus, seconds=10.005, background=backgrounds, background_db=(-20, -12), length=5
    ):
        assert made.captions[2] == "wind" and made.stems[2, -40:].all()
        assert made.activity_s[2].tolist() == [[0, 10.005]]
        assert -20 <= active_db(made.stems[2]) - active_db(made.stems[0]) <= -12


@pytest.mark.parametrize("measured", [False, True])
def test_a_far_source_is_duller_and_more_reverberant(tmp_path, measured):
    corpus = corpus_of(tmp_path / "corpus", dog=noise(0.002), cat=noise(0.002))
    hall = save(tmp_path / "hall.wav", np.append(0.9, noise(0.5) * np.geomspace(0.03, 1e-4, 8_000)))
    room = {"impulse_responses": hall} if measured else {"physical": True}
    mixer = Mixer(corpus, seconds=30, strategy="random", length=60, **room)
    far = [made for made in mixer if made.level_db[1] < -10 and made.recipe.stems[0].onset_sample < 28 * RATE]
    assert len(far) > 3
    dulling_db = []
    for made in far:
        ratios_db, brightness_db = [], []
        for stem, step in zip(made.stems, made.recipe.stems, strict=True):
            direct, tail = np.split(stem[step.onset_sample :], [80])
            ratios_db.append(10 * np.log10(np.sum(direct**2) / np.sum(tail**2)))
            brightness_db.append(band_db(stem, 6_000, 8_000) - band_db(stem, 0, 2_000))
        assert ratios_db[1] < ratios_db[0] - 3
        dulling_db.append(brightness_db[0] - brightness_db[1])
    assert measured or np.mean(dulling_db) > 1


def test_a_tiny_clip_and_stray_files_do_not_stop_mixing(tmp_path, caplog):
    corpus = corpus_of(tmp_path, dog=noise(0.005), rain=noise(2), cat=silence(1))
    (corpus / "dog" / "notes.txt").write_text("good boy")
    (corpus / "rain" / "empty.wav").touch()
    assert {frozenset(made.captions) for made in Mixer(corpus, length=20)} == {frozenset(["dog", "rain"])}
    assert "2 of 4 clips" in caplog.text


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "No audio files"),
        ({"dog/1.wav": 1, "dog/2.wav": 1}, "1 class.*--allow-same-label"),
        ({"dog/1.wav": 0, "rain/2.wav": 0}, "no sound in the 2 clips"),
        ({"dog/1.wav": 1, "rain/2.wav": 0}, "1 recording"),
        ({"Dog/1.wav": 1, "Bark/2.wav": 1}, "too few clips that differ"),
        ({"xqzv/1.wav": 1, "wrrgl/2.wav": 1}, "'wrrgl'.*manifest.*--judge.*--strategy random"),
    ],
)
def test_a_corpus_that_cannot_be_mixed_says_why(tmp_path, files, message):
    for name, gain in files.items():
        save(tmp_path / name, gain * noise(1))
    with pytest.raises(SolomixError, match=message):
        Mixer(tmp_path)


@pytest.mark.parametrize(
    "options",
    [
        {"seconds": 0},
        {"seconds": float("nan")},
        {"num_sources": (3, 2)},
        {"strategy": "near"},
        {"seed": -1},
        {"seed": 1.5},
        {"num_sources": "1-3"},
    ],
)
def test_a_bad_option_is_named(awkward_corpus, options):
    with pytest.raises(SolomixError, match=f"^{next(iter(options))} must be"):
        Mixer(awkward_corpus, **options)


def test_a_stored_recipe_of_version_1_renders_as_it_always_has(tmp_path):
    stored = """{"version": 1,
        "num_samples": 16000, "rate_hz": 16000, "measure": "active", "base_dbfs": -20.0,
        "query": "dog", "query_is_absent": false, "stems": [{"clip_id": "dog/0.wav", "start_sample": 0,
        "num_samples": 3200, "onset_sample": 320, "level_db": 0.0, "caption": "dog", "distance": null,
        "effects": [{"effect": "Loop", "num_samples": 640}]}]}"""
    mixer = Mixer(corpus_of(tmp_path / "a", dog=tone(500, 1), rain=noise(1)))
    expected = np.concatenate([silence(0.02), tone(500, 0.04, peak=0.1 * 2**0.5), silence(0.94)])
    np.testing.assert_allclose(mixer.render(stored).mixture, expected, atol=1e-4)
    with pytest.raises(SolomixError, match="Upgrade"):
        mixer.render(stored.replace('"version": 1', '"version": 99'))
    shutil.move(tmp_path / "a" / "dog", tmp_path / "a" / "cat")
    with pytest.raises(SolomixError, match=r"dog/0\.wav"):
        Mixer(tmp_path / "a").render(stored)


def test_blending_held_out_clips_with_others_gets_a_warning(tmp_path, caplog):
    for name in ("train/dog", "train/rain", "test/dog"):
        save(tmp_path / name / "0.wav", noise(1))
    assert len(Mixer(tmp_path, split="train")) == 2
    assert "mixed together" not in caplog.text
    Mixer(tmp_path)
    assert "the splits test, train are mixed together" in caplog.text


def test_a_ready_made_mixture_is_never_a_stem(tmp_path, caplog):
    lines = [[f"train/example{n}.wav", f"train/example{n}_sources/background0_sound.wav"] for n in range(3)]
    for name in np.ravel(lines):
        save(tmp_path / name, noise(1))
    (tmp_path / "train_example_list.txt").write_text("\n".join(map("\t".join, lines)))
    assert Mixer(tmp_path, strategy="random").clips["role"].to_list() == ["background"] * 3
    assert "3 clips whose role is 'mixture' are left out" in caplog.text


@pytest.mark.parametrize(("other", "warns"), [("rooms", True), ("dog", False)])
def test_labels_that_all_get_one_level_get_a_warning(tmp_path, caplog, other, warns):
    Mixer(corpus_of(tmp_path, room1=noise(1), **{other: noise(1, seed=1)}))
    assert ("one level to every label" in caplog.text) == warns


def test_a_corpus_with_no_labels_mixes_at_random_levels_and_says_so(tmp_path, caplog):
    for number in range(3):
        save(tmp_path / f"rec_000{number}.wav", noise(1, number))
    made = Mixer(tmp_path, seconds=1)[0]
    assert made.query is None and made.recipe.stems[1].distance is None and made.level_db[1] != 0
    assert "no labels or captions, so levels are random" in caplog.text
