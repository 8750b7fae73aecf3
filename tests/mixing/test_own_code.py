"""Users' own effects, transforms, samplers and recipes, and mixers inside their programs."""

import multiprocessing
import random

import numpy as np
import polars as pl
import pytest
import soundfile
from sounds import RATE, active_db, save, tone

import solomix
from solomix import Mixer, Recipe, SolomixError
from solomix.mixing.recipe import USER_EFFECTS


@pytest.fixture
def tones(tmp_path):
    for label, hz in {"dog": 500, "rain": 1_000}.items():
        save(tmp_path / "tones" / label / "0.wav", tone(hz, 1))
    return tmp_path / "tones"


@pytest.fixture
def clipping():
    @solomix.register_effect
    class Clip(solomix.Effect):
        limit: float

        def apply(self, audio, rate_hz):
            return audio.clip(-self.limit, self.limit)

    yield Clip
    USER_EFFECTS.pop("Clip", None)


def test_a_registered_effect_survives_in_a_recipe_and_the_level_is_set_after_it(tones, clipping):
    group = {"effects": [{"effect": "Clip", "limit": [0.01, 0.05], "chance": 0.5}]}
    mixer = Mixer(tones, 1, scene={"events": [group]}, length=20)
    clipped = [made for made in mixer if made.recipe.stems[0].effects]
    assert 4 < len({made.recipe.stems[0].effects[0].limit for made in clipped}) < 16
    for made in clipped:
        assert made.mixture.max() == pytest.approx(
            made.recipe.stems[0].effects[0].limit * made.gains[0], rel=1e-4
        )
        assert active_db(made.mixture) == pytest.approx(-26, abs=0.01)
        assert np.array_equal(Mixer(tones).render(made.recipe.to_json()).mixture, made.mixture)
    assert Mixer(tones, scene={"events": [{"effects": [clipping(0.1)]}]}).recipe(0).stems[0].effects == (
        clipping(0.1),
    )
    with pytest.raises(SolomixError, match=r"events\[1\].*Clip wrong parameters.*'limt'"):
        Mixer(tones, scene={"events": [{"effects": [{"effect": "Clip", "limt": 1}]}]})
    del USER_EFFECTS["Clip"]
    stored = clipped[0].recipe.to_json()
    assert Recipe.from_json(stored).to_json() == stored
    with pytest.raises(SolomixError, match="Clip, which is not registered"):
        mixer.render(stored)


def hiss(samples, sample_rate):
    assert samples.dtype == np.float32 and 0.49 < samples.max() < 0.51 and sample_rate == RATE
    return random.uniform(1, 9) * samples + np.random.normal(0, 0.1, len(samples))


def test_a_transform_repeats_and_leaves_the_global_generators_alone(tones):
    mixer, before = (
        Mixer(tones, 1, transform=hiss, channels="stereo"),
        (random.getstate(), np.random.get_state()[1]),
    )
    made = mixer[0]
    assert random.getstate() == before[0] and np.array_equal(np.random.get_state()[1], before[1])
    random.random(), np.random.random()
    assert np.array_equal(mixer.render(made.recipe.to_json()).stems, made.stems)
    assert len({stem.effects for index in range(3) for stem in mixer.recipe(index).stems}) == 6
    assert 20 * np.log10(made.stems[1].std() / made.stems[0].std()) == pytest.approx(
        made.level_db[1], abs=0.01
    )
    with pytest.raises(SolomixError, match="same transform"):
        Mixer(tones).render(made.recipe)
    with pytest.raises(SolomixError, match=r"transform gave no sound for \w+/0.wav"):
        Mixer(tones, transform=lambda samples, rate_hz: None)[0]


def test_a_users_sampler_chooses_the_stems(tones):
    def sampler(mixer, rng):
        return [
            mixer.stem("rain/0.wav", rng.uniform(0, 1), duration_s=0.5, position=(90, 0, 1)),
            mixer.stem("dog/0.wav", 1, -6),
        ]

    mixer = Mixer(tones, 2, sampler=sampler, channels="stereo", length=4)
    assert len({made.events[0].onset_s for made in mixer}) == 4 and mixer.recipe(3) == mixer.recipe(
        3
    ) != mixer.recipe(3, 1)
    assert (
        mixer[0].events[1] == (1, "dog", 1, 2) and mixer[0].query == "rain" and not mixer[0].stems[0, 1].any()
    )
    with pytest.raises(SolomixError, match="Give a Recipe"):
        Mixer(tones, sampler=lambda mixer, rng: ["dog", "0.wav"])


def test_a_users_recipes_become_a_set(tones, tmp_path):
    mixer = Mixer(tones, 1)
    recipes = [mixer.recipe(5), mixer.recipe(9).to_json(), [mixer.stem("dog/0.wav", np.float32(0.5))]]
    mixtures = solomix.mix(tones, tmp_path / "set", recipes=recipes, seconds=2)
    assert mixtures.table["duration_s"].to_list() == [1, 1, 2]
    assert np.array_equal(mixtures[1].stems, mixer[9].stems) and mixtures[-1].events == [(0, "dog", 0.5, 1.5)]
    with pytest.raises(SolomixError, match="other settings"):
        solomix.mix(tones, tmp_path / "set", recipes=recipes[::-1], seconds=2)


def test_a_recipe_is_refused_once_its_audio_is_replaced_but_not_once_it_has_moved(tones, tmp_path):
    made = Mixer(tones, 1)[0]
    moved = tones.rename(tmp_path / "moved")
    assert np.array_equal(Mixer(moved).render(made.recipe.to_json()).mixture, made.mixture)
    save(moved / "dog" / "0.wav", tone(600, 1))
    with pytest.raises(SolomixError, match=r"dog/0\.wav has changed"):
        Mixer(moved).render(made.recipe.to_json())


def test_a_mixture_is_saved_and_shown(tones, tmp_path):
    (tones / "dog").rename(tones / "dog <b>")
    made = Mixer(tones, 1, channels="foa", strategy="random")[0]
    path = made.save(tmp_path / "out" / "one.wav")
    assert np.array_equal(soundfile.read(path)[0].T, made.mixture)
    assert np.array_equal(soundfile.read(path.with_name("one-stem1.wav"))[0].T, made.stems[1])
    assert Recipe.from_json(path.with_suffix(".json").read_text()) == made.recipe
    with pytest.raises(SolomixError, match="already exists"):
        made.save(tones / "rain" / "0.wav")
    page = made._repr_html_()
    assert (page.count("<audio"), page.count("<img"), page.count("<rect")) == (
        3,
        1,
        2,
    ) and "dog &lt;b&gt;" in page
    page = solomix.mix(tones, tmp_path / "set", 3, seconds=1, strategy="random")._repr_html_()
    assert "3 mixtures" in page and page.count("<audio") == 2


def first_mixture(source, results):
    mixer = Mixer(source, 1)
    try:
        Mixer("nowhere")
    except SolomixError as error:
        results.put((mixer.render(mixer.recipe(0).to_json()).mixture, mixer.clips.height, str(error)))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system does not fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_mixer_is_built_in_a_forked_worker_of_a_parent_that_has_built_one(tones):
    parent, context = Mixer(tones, 1), multiprocessing.get_context("fork")
    table, results = pl.DataFrame(parent.clips.select("path", "label")), context.Queue()
    worker = context.Process(target=first_mixture, args=(table, results), daemon=True)
    worker.start()
    try:
        mixture, count, message = results.get(timeout=120)
    finally:
        worker.kill()
    assert np.array_equal(mixture, Mixer(table, 1)[0].mixture) and count == 2 and "nowhere" in message


def test_a_stem_may_take_a_whole_clip_with_its_silence_but_no_more(tones):
    audio = np.pad(tone(700, 0.5), (4_100, 9_000))
    save(tones / "dog" / "0.wav", audio)
    mixer = Mixer(tones)
    made = mixer.render(Recipe((solomix.Stem("dog/0.wav", 0, len(audio), 0),), len(audio), RATE))
    np.testing.assert_allclose(made.mixture / made.gains[0], audio, atol=1e-4)
    for start, count, message in [
        (0, len(audio) + RATE, "does not fit"),
        (0, 3_000, "silent"),
        (16_000, 3_000, "silent"),
    ]:
        with pytest.raises(SolomixError, match=message):
            mixer.render(Recipe((solomix.Stem("dog/0.wav", start, count, 0),), RATE, RATE))


def test_a_clip_above_the_band_is_never_drawn_but_a_stored_recipe_renders_it(tones, tmp_path, caplog):
    save(tones / "bat" / "0.wav", tone(20_000, 1, 48_000) + tone(700, 1, 48_000, peak=0.01), 48_000, "FLOAT")
    mixer = Mixer(tones, 1, strategy="random", length=12, workers=1)
    assert "above 8,000 Hz" in caplog.text and mixer.clips["label"].to_list() == ["dog", "rain"]
    for each in (mixer, Mixer(tones, 1, scene={"events": [{}]}, length=12)):
        assert {stem.label for made in each for stem in made.recipe.stems} == {"dog", "rain"}
    stem = mixer.stem("dog/0.wav")._replace(clip_id="bat/0.wav", label=None, fingerprint=None)
    recipe = mixer.recipe(0)._replace(stems=(stem,))
    assert np.abs(np.fft.rfft(mixer.render(recipe.to_json()).mixture)).argmax() == 700
    written = solomix.mix(tones, tmp_path / "set", seconds=1, recipes=[recipe], workers=1)
    assert written.table["labels"].to_list() == [["bat"]]
