import itertools
import shutil
from collections import Counter

import numpy as np
import polars as pl
import pyloudnorm
import pytest
from sounds import LABELS, RATE, frame_powers, save, silence, sounding_frames, tone

import solomix
from solomix import Mixer, Scene, SolomixError

SQUARE = [[0.05, 0, 0], [0, 0.05, 0], [-0.05, 0, 0], [0, -0.05, 0]]


def noise(seconds, seed=0):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, round(seconds * RATE))


@pytest.fixture(scope="module")
def backgrounds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backgrounds")
    save(folder / "park" / "0.wav", noise(1.5))
    save(folder / "street" / "0.wav", noise(12, 1))
    return folder


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    """Noise that sounds from end to end: 12 dogs, and 2 of each other class."""
    folder = tmp_path_factory.mktemp("steady")
    for label in LABELS:
        for take in range(12 if label == "dog" else 2):
            save(folder / label / f"{take}.wav", noise(2 + take % 3, take))
    return folder


def measured_db(stem, recipe):
    channels = np.atleast_2d(stem).astype(float)
    if recipe.measure == "lufs":
        # The meter drops a last part of a block, and weights a fourth channel as a surround one.
        step = recipe.rate_hz // 10
        padded = np.pad(channels, ((0, 0), (0, max(4 * step - channels.shape[1], -channels.shape[1] % step))))
        return pyloudnorm.Meter(recipe.rate_hz, "DeMan").integrated_loudness(padded.T)
    powers = np.mean([frame_powers(channel, recipe.rate_hz) for channel in channels], axis=0)
    return 10 * np.log10(
        powers.sum() if recipe.measure == "window" else powers[powers > powers.max() / 1e4].mean()
    )


def assert_promises(mixer, made):
    recipe, channels = made.recipe, mixer.layout.num_channels
    assert made.stems.dtype == made.mixture.dtype == np.float32
    assert made.stems.shape == (len(recipe.stems), *[channels] * (channels > 1), recipe.num_samples)
    assert np.abs(made.stems.astype(float).sum(axis=0) - made.mixture).max() < 1e-6
    assert max(np.abs(made.mixture).max(), np.abs(made.stems).max()) <= 0.99 + 1e-6
    levels_db = np.array([measured_db(stem, recipe) for stem in made.stems])
    assert np.isfinite(levels_db).all()
    np.testing.assert_allclose(levels_db - levels_db[0], made.level_db, atol=0.1)
    assert len({stem.clip_id for stem in recipe.stems}) == len(recipe.stems)
    assert mixer.options.allow_same_label or len(set(made.labels)) == len(made.labels)
    is_event = [stem.distance != "background" for stem in recipe.stems]
    assert all(is_event[:-1]) and {event.stem for event in made.events} == set(np.flatnonzero(is_event))
    assert all(0 <= event.onset_s < event.offset_s <= made.duration_s for event in made.events)
    again = mixer.render(recipe.to_json())
    assert np.array_equal(again.stems, made.stems) and again.recipe == recipe


EVERYTHING = {
    "count": [1, 3],
    "onset_s": ["normal", 0.5, 0.4],
    "duration_s": ["log_uniform", 0.02, 3],
    "source_time_s": [0, 5],
    "pitch_semitones": [-12, 12],
    "stretch": ["log_uniform", 0.25, 4],
    "equaliser_db": [-10, 10],
    "lowpass_hz": [500, 9000],
    "fade_s": [0, 0.3],
    "azimuth_deg_per_s": [-90, 90],
    "elevation_deg_per_s": [-90, 90],
    "distance_m_per_s": [-3, 3],
    "moving_share": 0.3,
}
SCENES = {
    "default": None,
    "desed": "desed",
    "fuss": "fuss",
    "librimix": "librimix",
    "librimix-max": "librimix-max",
    "lass": "lass",
    "seld": "seld",
    "everything": {"base_dbfs": -5, "events": [EVERYTHING, {"onset_s": "overlap", "stretch": [0.5, 2]}]},
}


@pytest.mark.parametrize(
    "channels",
    ["mono", "stereo", "binaural", "foa", SQUARE],
    ids=lambda each: each[:8] if isinstance(each, str) else "array",
)
@pytest.mark.parametrize("name", SCENES)
def test_every_scene_keeps_the_promises_in_every_layout(awkward_corpus, backgrounds, name, channels):
    options = {"seconds": 1.5, "rate_hz": RATE, "physical": name in ("default", "everything")}
    if channels in ("foa", SQUARE) and name != "lass":
        options["measure"] = "active"
    if name == "seld":
        options["num_sources"] = (1, 3)
    mixer = Mixer(awkward_corpus, scene=SCENES[name], channels=channels, background=backgrounds, **options)
    for index in range(12 if channels == "mono" else 3):
        assert_promises(mixer, mixer[index])


def test_a_scenes_mixtures_depend_on_seed_epoch_and_index_alone(awkward_corpus):
    mixers = [
        Mixer(awkward_corpus, 2, seed, scene=SCENES["everything"], channels="foa") for seed in (0, 0, 1)
    ]
    first = [mixers[0].recipe(index) for index in range(20)]
    assert [mixers[1].recipe(index) for index in reversed(range(20))] == first[::-1]
    others = [
        mixer.recipe(index, epoch)
        for mixer, epoch in zip(mixers[1:], (1, 0), strict=True)
        for index in range(20)
    ]
    assert len({*first, *others}) == 60


def test_every_clip_is_the_base_once_and_an_overlapping_event_meets_it(awkward_corpus):
    made = list(Mixer(awkward_corpus, scene="lass", seconds=3))
    assert len({each.recipe.stems[0].clip_id for each in made}) == len(made) == 30
    assert all((sounding_frames(each.stems[0]) & sounding_frames(each.stems[1])).any() for each in made)


def test_constants_come_out_exactly(steady):
    events = [
        {"labels": "Dog", "onset_s": 0.123, "duration_s": 0.5, "source_time_s": 1.001, "level_db": 4},
        {"labels": ["rain"], "onset_s": 2.5, "duration_s": 1, "stretch": 1.25, "level_db": -2},
        {"labels": "bell", "onset_s": 3.5, "duration_s": 1, "keep_whole": True, "level_db": 0},
    ]
    made = Mixer(steady, 4, scene=Scene.of(events=events, base_dbfs=-30))[0]
    assert made.events == [(0, "dog", 0.123, 0.623), (1, "rain", 2.5, 3.75), (2, "bell", 3, 4)]
    assert made.recipe.stems[0].start_sample == 16_016
    assert 20 * np.log10(made.stems[0, 1_968:9_968].std()) == pytest.approx(-26, abs=0.2)
    assert made.level_db == [0, -6, -4]


@pytest.mark.parametrize(
    ("value", "quartiles"),
    [
        ([0, 8], [2, 4, 6]),
        (["uniform", 0, 8], [2, 4, 6]),
        (["log_uniform", 1, 16], [2, 4, 8]),
        (["normal", 3, 2], [1.65, 3, 4.35]),
        (["truncnorm", 0, 2, 0, 50], [0.64, 1.35, 2.3]),
        (["choose", 1, 5, 9], [1, 5, 9]),
        (["choose", [1, 5, 9]], [1, 5, 9]),
    ],
    ids=str,
)
def test_a_distribution_has_its_shape(steady, value, quartiles):
    mixer = Mixer(steady, scene={"base_dbfs": -50, "events": [{"level_db": value}]})
    drawn = [mixer.recipe(index).base_dbfs + 50 for index in range(1_500)]
    np.testing.assert_allclose(np.quantile(drawn, [0.25, 0.5, 0.75]), quartiles, atol=0.35)


@pytest.mark.parametrize(("balance", "dogs"), [("clip", 12 / 22), ("class", 1 / 6)])
def test_clips_or_classes_are_drawn_evenly(steady, balance, dogs):
    mixer = Mixer(steady, scene={"events": [{"balance": balance}]})
    assert np.mean([mixer.recipe(index).query == "dog" for index in range(1_100)]) == pytest.approx(
        dogs, abs=0.04
    )


def test_max_overlap_holds_and_leaves_the_counts_as_asked(steady):
    scene = {"max_overlap": 1, "allow_same_label": True, "events": [{"count": [1, 6], "level_db": 0}]}
    mixer, counts = Mixer(steady, 6, scene=scene), Counter()
    for index in range(300):
        stems = sorted(mixer.recipe(index).stems, key=lambda stem: stem.onset_sample)
        counts[len(stems)] += 1
        assert all(
            one.onset_sample + one.num_samples <= other.onset_sample
            for one, other in itertools.pairwise(stems)
        )
    assert set(counts) == set(range(1, 7)) and min(counts.values()) > 30
    full = Mixer(steady, 6, scene=scene | {"events": [{"count": 6, "duration_s": 1, "level_db": 0}]})[0]
    assert sorted(event[2:] for event in full.events) == [(second, second + 1) for second in range(6)]


def test_a_level_may_come_from_the_judge(steady, tmp_path):
    (tmp_path / "judge.csv").write_text("base,candidate,answer\ndog,rain,far\ndog,bell,close\n")
    events = [{"labels": "dog", "level_db": 5}, {"labels": ["rain", "bell"]}]
    mixer = Mixer(steady, scene={"events": events}, judge=tmp_path / "judge.csv", channels="foa")
    for base, other in (mixer.recipe(index).stems for index in range(40)):
        assert (other.distance, other.level_db < 0) == (
            ("far", True) if other.label == "rain" else ("close", False)
        )
        ratio = other.position.distance_m / base.position.distance_m
        assert 20 * np.log10(ratio) == pytest.approx(-other.level_db)


def test_a_scene_may_be_background_alone(steady, backgrounds):
    made = Mixer(steady, 3, scene={"background": {"labels": "park", "level_db": 6}}, background=backgrounds)[
        0
    ]
    assert made.labels == ["park"] and made.events == [] and sounding_frames(made.mixture).all()
    assert 20 * np.log10(made.mixture.std()) == pytest.approx(-20, abs=0.1)


def test_a_file_names_its_own_sources_and_filters_and_options_replace_its_keys(steady, backgrounds, tmp_path):
    shutil.copytree(backgrounds, tmp_path / "noise")
    save(tmp_path / "alarms" / "siren" / "0.wav", tone(900, 1))
    (tmp_path / "street.toml").write_text("""
        seconds = 5
        rate_hz = 8000
        [[events]]
        where = "sounding_s > 3.5 AND label = 'dog'"
        [[events]]
        source = "alarms"
        [background]
        source = "noise"
        labels = ["street"]
    """)
    mixer = Mixer(steady, scene=tmp_path / "street.toml", seconds=4, background_db=-30)
    assert {made.recipe.stems[0].clip_id for made in mixer} == {f"dog/{take}.wav" for take in (2, 5, 8, 11)}
    assert mixer[0].labels == ["dog", "siren", "street"] and mixer.classes == ["dog", "siren"]
    assert mixer[0].mixture.shape == (32_000,) and mixer[0].level_db[2] == -30


def test_fuss_has_one_to_four_sources_of_which_one_lasts_throughout(steady):
    mixer = Mixer(steady, scene="fuss")
    recipes = [mixer.recipe(index) for index in range(200)]
    assert {len(recipe.stems) for recipe in recipes} == {1, 2, 3, 4}
    assert all(recipe.stems[-1].sounding_samples == 10 * RATE for recipe in recipes)
    assert all(recipe.base_dbfs + recipe.stems[-1].level_db == pytest.approx(-55) for recipe in recipes)


@pytest.mark.parametrize(("name", "pick"), [("librimix", min), ("librimix-max", max)])
def test_librimix_starts_two_speakers_together(tmp_path, backgrounds, name, pick):
    seconds = {"19-198-0000": 1, "19-227-0001": 2, "26-495-0000": 1.5, "26-496-0003": 3}
    for file, length_s in seconds.items():
        save(tmp_path / "speech" / f"{file}.flac", noise(length_s, len(file)))
    for made in Mixer(tmp_path, scene=name, background=backgrounds, length=8):
        files = [stem.clip_id[7:-5] for stem in made.recipe.stems[:2]]
        assert {file[:2] for file in files} == {"19", "26"}
        assert made.duration_s == pick(seconds[file] for file in files)
        assert [event.onset_s for event in made.events] == [0, 0]
        *speakers, background = (measured_db(stem, made.recipe) for stem in made.stems)
        assert all(-33.1 < each < -24.9 for each in speakers) and -38.1 < background < -29.9
    assert len(Mixer(tmp_path, scene=name)[0].stems) == 2


def test_short_pauses_are_bridged_and_frames_follow_the_events(tmp_path):
    save(
        tmp_path / "dog" / "0.wav",
        np.concatenate([noise(0.2), silence(0.3), noise(0.2), silence(2), noise(0.5)]),
    )
    scene = {"events": [{"onset_s": 1}], "room": {"rt60_s": 0.9}}
    made = Mixer(tmp_path, 5, scene=scene)[0]
    assert made.events == [(0, "dog", 1, 1.7), (0, "dog", 3.7, 4.2)]
    assert made.frame_targets(["cat", "dog"], 0.5).T.tolist() == [[0] * 10, [0, 0, 1, 1, 0, 0, 0, 1, 1, 0]]
    assert len(Mixer(tmp_path, 5, scene=scene, max_pause_s=0.15)[0].events) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[events]]\ncuont = 2", r"'cuont' in \[events\[1\]\].*Did you mean 'count'"),
        ("[events]\ncount = 2", "events must be a list"),
        ("[[events]]\ncount = 1.5", r"events\[1\].count must be a whole number"),
        ("[[events]]\ncount = [0, 2]", "count can be 0"),
        ("[[events]]\ncount = 20\n[[events]]\ncount = 20", "count can add up to 40"),
        ("[[events]]\n[[events]]\nlevel_db = [5, -5]", r"events\[2\].level_db must be"),
        ('[[events]]\nlevel_db = ["gauss", 0, 1]', 'level_db must be .*"normal"'),
        ('[[events]]\nlevel_db = ["normal", 0, 0]', "level_db must be"),
        ("[[events]]\nlevel_db = nan", "level_db must be"),
        ("[[events]]\nstretch = 0", "stretch must be a number from 0.25 to 4"),
        ("[[events]]\nonset_s = [0, 12]", r"events\[1\].onset_s reaches the end"),
        ("[[events]]\nduration_s = 11", r"events\[1\].duration_s is over"),
        ("[[events]]\nhighpass_hz = 900\nlowpass_hz = 300", "highpass_hz can reach lowpass_hz"),
        ("[[events]]\nhighpass_hz = 9000", r"events\[1\].highpass_hz can reach half"),
        ('[[events]]\ncodec = "wma"', "codec must be"),
        ('[[events]]\neffects = [{effect = "Wobble"}]', "'Wobble', which is not registered"),
        ('[[events]]\nlabels = ["dogs"]', r"events\[1\].labels names 'dogs'.*Did you mean 'dog'"),
        ('[[events]]\nwhere = "colour = 1"', r"events\[1\].where is no valid condition.*colour"),
        ('[[events]]\nwhere = "label"', r"events\[1\].where must be true or false"),
        ('[[events]]\nwhere = "sounding_s > 99"', r"No audible clip meets .* events\[1\]"),
        ('[[events]]\nsource = "nowhere"', "nowhere does not exist"),
        ('[[events]]\ncount = [1, 2]\nlabels = "dog"', r"events\[1\] has 12 clips.*allow_same_label"),
        (
            "max_overlap = 1\nseconds = 5\n[[events]]\ncount = [1, 3]\nduration_s = 2",
            r"max_overlap = 1 .*events\[1\]",
        ),
        ("max_overlap = 1", "max_overlap applies to groups"),
        ("[[events]]\n[background]", "background has no clips.*--background"),
        ("[[events]]\ndistance_m = 9\n[room]\nlength_m = 4\nwidth_m = 4", "do not fit in the room.*length_m"),
        ('channels = "sterio"', "channels must be.*Did you mean 'stereo'"),
        ('channels = "foa"\nseconds = 600\nrate_hz = 192000\nnum_sources = 20', "could take 41 GB.*seconds"),
        ('channels = "measured"', "needs impulse_responses"),
        ("channels = [[0, 0], [1, 0]]", "channels must be"),
        (
            "channels = [[0, 1, 0], [0, -1, 0]]\n[[events]]\ndistance_m = 0.5",
            r"events\[1\].distance_m can be within",
        ),
    ],
)
def test_a_scene_that_is_wrong_or_cannot_be_met_names_the_key_at_once(steady, tmp_path, text, message):
    (tmp_path / "scene.toml").write_text(text)
    with pytest.raises(SolomixError, match=message):
        Mixer(steady, scene=tmp_path / "scene.toml")


def test_an_unknown_scene_lists_the_ready_ones(steady):
    with pytest.raises(SolomixError, match=r"desed, fuss.*Did you mean 'desed'"):
        Mixer(steady, scene="dessed")


def test_a_set_holds_channels_events_positions_and_targets(steady, backgrounds, tmp_path):
    options = {
        "scene": "seld",
        "seconds": 1.2,
        "num_sources": 2,
        "background": backgrounds,
        "targets": ["dry", "early"],
    }
    mixtures, mixer = solomix.mix(steady, tmp_path, 2, **options), Mixer(steady, **options)
    table = pl.read_parquet(tmp_path / "mixtures.parquet")
    assert len(mixtures) == 2 and mixtures.settings["num_channels"] == 4
    for row, stored, made in zip(table.to_dicts(), solomix.MixtureSet.open(tmp_path), mixer, strict=False):
        for name in ("mixture", "stems", "dry", "early"):
            assert np.array_equal(getattr(stored, name), getattr(made, name))
        assert stored.events == made.events and row["events"] == [event._asdict() for event in made.events]
        assert row["azimuth_deg"] == [made.positions[0].azimuth_deg, made.positions[1].azimuth_deg, None]
        assert all(1 <= metres <= 2 for metres in row["distance_m"][:2])
    assert len(solomix.mix(steady, tmp_path, 3, **options)) == 3
    with pytest.raises(SolomixError, match=r"other settings \(layout, num_channels"):
        solomix.mix(steady, tmp_path, 3, channels="stereo", **options)
