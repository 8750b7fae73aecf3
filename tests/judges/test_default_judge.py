import hashlib
import itertools
import pickle
import random
import re
import subprocess
import sys
import unicodedata
import uuid
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from solomix.corpus.ontology import sound_classes
from solomix.errors import SolomixError
from solomix.judges import default
from solomix.judges.by_meaning import MeaningMatcher
from solomix.judges.choose import load_judge
from solomix.judges.judge import ANSWER_WORDS
from solomix.judges.levels import LevelAnswers
from solomix.judges.settings import settings_of
from solomix.judges.sound_table import sounds

TAU_SCENES = ["airport", "shopping_mall", "metro_station", "street_pedestrian", "public_square"]
TAU_SCENES += ["street_traffic", "tram", "bus", "metro", "park"]
MEANINGLESS = [
    "12345",
    "rec_0001",
    "ZOOM0012",
    "untitled",
    "track 3",
    "audio",
    "misc",
    "",
    " ",
    "DR0000_0042",
]
MEANINGLESS += [
    "New Recording 7",
    "1-100032-A-0",
    "LJ001-0001",
    "p225_001",
    "fold1",
    "samples",
    "loud",
    "a4ccbee2",
]
MEANINGLESS += ["class00", "spk1", "session2", "training", "development", "processed", "mic1", "target"]


def level_db(description):
    return load_judge().levels([description])[0].item()


@pytest.mark.parametrize(
    ("base", "candidate", "expected"),
    [
        ("relaxed music", "human speech", "close"),
        ("a child laughs", "a woman speaks", "same"),
        ("birds chirp", "a branch sways in the wild", "far"),
        ("a croaking frog", "rain", "far"),
    ],
)
def test_agrees_with_the_papers_examples(no_encoder, base, candidate, expected):
    assert ANSWER_WORDS[load_judge().ask([(base, candidate)]).argmax()] == expected


def test_chances_match_a_simulation():
    rng = np.random.default_rng(0)
    levels_db, spreads_db = rng.uniform(-15, 5, 5), rng.uniform(1, 8, 5)
    answers = LevelAnswers(np.ones(5, bool), levels_db, spreads_db)
    drawn_db = rng.normal(levels_db, spreads_db, (200_000, 5))
    for base, candidate in itertools.permutations(range(5), 2):
        counts, _ = np.histogram(drawn_db[:, candidate] - drawn_db[:, base], [-np.inf, -4, 4, np.inf])
        assert answers.chances(base, candidate) == pytest.approx(counts / 200_000, abs=0.005)


def test_swapping_the_sounds_swaps_the_answer_and_all_answers_occur(no_encoder):
    rng = random.Random(0)
    names = [name for name in sounds() if name not in ("Recording", "MP3", "Miscellaneous sources")]
    pairs = [tuple(rng.sample(names, 2)) for _ in range(1000)]
    chances = load_judge().ask(pairs)
    np.testing.assert_array_equal(chances, load_judge().ask([pair[::-1] for pair in pairs])[:, ::-1])
    assert chances.min() >= 0
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert chances.mean(axis=0).min() > 0.25


def test_every_ontology_class_reaches_its_own_row_by_name_and_by_id(no_encoder):
    file_words = {"Recording", "MP3", "Miscellaneous sources"}
    classes = [sound for sound in sound_classes().values() if sound.name not in file_words]
    expected = [sounds()[sound.name].profile for sound in classes]
    assert len(expected) == 629
    np.testing.assert_array_equal(default.profiles_of([sound.name for sound in classes]), expected)
    np.testing.assert_array_equal(default.profiles_of([sound.id for sound in classes]), expected)


def test_every_alias_reaches_its_own_row(no_encoder):
    rows = [(alias, sound.profile) for sound in sounds().values() for alias in sound.aliases]
    found = default.profiles_of([alias for alias, _ in rows])
    # A plural such as "people" lies 1 dB lower.
    assert [row for row, got in zip(rows, found, strict=True) if not np.allclose(row[1], got, 0, 1)] == []


def test_labels_of_known_corpora_need_no_download(no_encoder, real_data):
    layouts = real_data / "layouts"
    labels = [
        *pl.read_csv(layouts / "esc50/meta/esc50.csv")["category"].unique(),
        *pl.read_csv(layouts / "urbansound8k/metadata/UrbanSound8K.csv")["class"].unique(),
        *pl.read_csv(layouts / "fsd50k/FSD50K.ground_truth/vocabulary.csv", has_header=False)[:, 1],
        *TAU_SCENES,
    ]
    assert len(labels) == 270
    assert load_judge().prepare(labels, 0).known.all()


@pytest.mark.parametrize(
    "name", ["dog_bark_01", "DogBark", "DOG-BARK (2)", "a barking dog", "03dog barks.wav"]
)
def test_spelling_does_not_matter(no_encoder, name):
    assert level_db(name) == sounds()["Bark"].profile.level_db


@pytest.mark.parametrize(
    ("description", "plain", "shift_db"),
    [
        ("distant_thunder", "thunder", -10),
        ("thunder, distant", "thunder", -10),
        ("a faint siren", "siren", -8),
        ("loud and nearby traffic", "traffic", 12),
        ("faint distant muffled rain", "rain", -12),
        ("a dog barks while traffic passes in the distance", "dog bark", 0),
        ("heavy metal concert", "Heavy metal", 0),
        ("door close", "door", 0),
        ("a generator runs", "generator", 0),
        ("cafe001", "cafe", 0),
    ],
)
def test_cues_move_only_their_own_sound(no_encoder, description, plain, shift_db):
    assert level_db(description) == level_db(plain) + shift_db


def test_file_names_and_hashes_are_unknown_without_a_download(no_encoder):
    hashes = [hashlib.md5(bytes([number])).hexdigest() for number in range(200)]
    names = [*MEANINGLESS, *hashes, *(str(uuid.UUID(text)) for text in hashes), "dogs"]
    answers = pickle.loads(pickle.dumps(load_judge().prepare(names, 0)))
    assert [name for name, known in zip(names, answers.known, strict=True) if known] == ["dogs"]


def test_a_missing_encoder_stops_the_judge_and_names_the_description(no_encoder):
    with pytest.raises(SolomixError, match=r"(?s)sentence encoder for 'jacuzzi'.*no route to the hub"):
        load_judge().ask([("dog", "jacuzzi")])


def test_unlisted_words_are_judged_by_meaning(encoder):
    assert level_db("monsoon") == pytest.approx(level_db("rain"), abs=3)
    assert level_db("lullabye") < level_db("gunshots") - 8
    assert level_db("faint jacuzzi") == pytest.approx(level_db("jacuzzi") - 8)
    assert not load_judge().prepare(["asdf", "Monday", "xkcd qwrt", "project alpha"], 0).known.any()


def test_a_result_does_not_depend_on_its_batch(encoder):
    texts = ["wheelbarrow", "a spaceship lands", "harmonium"]
    alone = [MeaningMatcher().profile(text) for text in texts]
    np.testing.assert_array_equal(default.profiles_of(texts[::-1])[::-1], alone)


def test_free_text_needs_no_pytorch(encoder):
    code = "import sys, solomix; solomix.judge([('dog', 'a bison')]); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_cached_descriptions_are_not_read_again(no_encoder, monkeypatch):
    first = default.profiles_of(["dog", "123", "rain"])
    monkeypatch.setattr(default, "profile_by_words", None)
    np.testing.assert_array_equal(default.profiles_of(["rain", "123", "dog"]), first[::-1])


def test_a_damaged_cache_is_named(no_encoder, empty_cache):
    level_db("dog")
    [path] = empty_cache.rglob("*.sqlite")
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(SolomixError, match=f"{path.name}.*Delete it"):
        level_db("dog")


def test_settings_tell_which_sounds_meet(no_encoder):
    frog, rain, printer, keyboard, unknown = settings_of(
        ["frog", "rain", "printer", "keyboard_typing", "007"]
    )
    assert frog & rain and printer & keyboard
    assert not frog & printer
    assert unknown == 0


@pytest.mark.parametrize("text", ["café", "a distant Café", "CaféNoise", "a piñata and loud applause"])
def test_accents_and_their_unicode_form_change_nothing(no_encoder, text):
    forms = [unicodedata.normalize(form, text) for form in ("NFC", "NFD")]
    plain = default.profiles_of([forms[1].encode("ascii", "ignore").decode()])
    assert not np.isnan(plain).any()
    assert default.profiles_of(forms).tolist() == plain.tolist() * 2


def test_the_cache_key_covers_the_modules_that_decide_a_profile():
    package = Path(default.__file__).parents[1]
    code = "".join((package / name).read_text() for name in default.RULE_FILES if name.startswith("judges"))
    imported = {f"{name.replace('.', '/')}.py" for name in re.findall(r"from solomix\.(judges\.\w+)", code)}
    assert imported - set(default.RULE_FILES) == {"judges/cache.py", "judges/levels.py"}
