from itertools import combinations

import polars as pl
import pytest
from sounds import save, tone

from solomix.corpus.alike import ancestry, too_alike
from solomix.corpus.bank import open_bank
from solomix.corpus.sources import read_sources
from solomix.detector.training.sampler import SoloSampler


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (["Bell"], ["Cowbell"], True),
        (["Liquid"], ["Water"], True),
        (["Drip"], ["water"], True),
        (["Animal"], ["Bark"], True),
        (["Applause"], ["Clapping"], True),
        (["Canidae_and_dogs_and_wolves"], ["Bark"], True),
        (["Tin_Can"], ["tin  can"], True),
        (["Siren", "Bark"], ["Dog"], True),
        (["Bark"], ["Meow"], False),
        (["Guitar", "Music"], ["Piano", "Music"], False),
        ([None], [None], False),
    ],
)
def test_a_class_is_like_its_kinds_and_not_its_siblings(one, other, expected):
    assert too_alike(ancestry(*one), ancestry(*other)) is expected
    assert too_alike(ancestry(*other), ancestry(*one)) is expected


def test_the_solo_sampler_mixes_every_pair_of_classes_but_the_alike(tmp_path):
    labels = ["bell", "cowbell", "liquid", "siren", "water"]
    for label in labels:
        save(tmp_path / label / "0.wav", tone(440, 1))
    bank, clips = open_bank(read_sources(tmp_path), 16_000, workers=1)
    roles = {f"as_{role}": pl.lit(1.0) for role in ("target", "interferer", "background", "noise_floor")}
    sampler = SoloSampler(bank, clips.with_columns(**roles), seed=0)
    label_of = dict(clips.select("clip_id", "label").rows())
    met = {
        pair
        for index in range(200)
        for pair in combinations(sorted(label_of[stem.clip_id] for stem in sampler(index).recipe.stems), 2)
    }
    assert met == set(combinations(labels, 2)) - {("bell", "cowbell"), ("liquid", "water")}
