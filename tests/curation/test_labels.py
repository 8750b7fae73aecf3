"""The label check, on embeddings whose classes are known."""

import numpy as np
import pytest

from solomix.curation.audit import labels as module
from solomix.curation.audit.labels import LabelCheck, label_from_tags

NAMES = ["dog", "rain", "bell", "engine", "kazoo"]
CENTRES = np.random.default_rng(0).normal(size=(8, 32))


def sounds(classes, seed=1):
    return CENTRES[classes] + np.random.default_rng(seed).normal(0, 0.5, (len(classes), 32))


def doubts(embeddings, labels, groups=None):
    groups = np.arange(len(labels)) if groups is None else groups
    return LabelCheck(embeddings, labels, groups).doubts(embeddings, labels, groups)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-3, 1), (50, -20)])
def test_wrong_labels_are_doubted_whatever_the_scale_and_the_class_size(scale, offset):
    classes = np.repeat(range(5), [60, 30, 20, 10, 3])
    labels, wrong = [(NAMES[each],) for each in classes], {0: "kazoo", 1: "rain", 70: "dog", 115: "bell"}
    for row, name in wrong.items():
        labels[row] = (name,)
    found = doubts(scale * sounds(classes) + offset, labels)
    assert (found["label_doubt"] > 0.8).arg_true().to_list() == list(wrong)
    assert found["likeliest_label"].to_list() == [NAMES[each] for each in classes]


def test_one_right_label_is_enough_and_a_kind_is_no_rival_to_its_parent():
    classes = np.repeat(range(3), 12)
    labels = [(["Bark", "Rain", "Bell"][each], "Animal")[: 1 + (each == 0)] for each in classes]
    labels[:6] = [("Dog",), ("Dog",), ("Rain", "Bark"), ("Rain", "Bell"), ("only one",), ()]
    labels[12] = ("Bark", "Animal")
    found = doubts(sounds(classes), labels)["label_doubt"]
    assert (found > 0.8).arg_true().to_list() == [3, 12] and found.is_null().arg_true().to_list() == [4, 5]


def test_labels_that_the_sound_says_nothing_of_are_not_doubted():
    labels = [(NAMES[row % 5],) for row in range(200)]
    assert doubts(sounds([0] * 200), labels)["label_doubt"].max() < 0.5
    assert doubts(np.ones((200, 8)), labels)["label_doubt"].max() < 0.5
    assert doubts(sounds([0] * 9), [("dog",)] * 9)["label_doubt"].count() == 0


def test_copies_do_not_vouch_for_each_other():
    classes = np.repeat(range(3), 10)
    rows = np.r_[range(30), [0] * 12]
    labels = [("rain" if row == 0 else NAMES[classes[row]],) for row in rows]
    assert ((doubts(sounds(classes)[rows], labels, rows)["label_doubt"] > 0.8) == (rows == 0)).all()


def test_a_sound_gets_a_label_only_if_it_is_clearly_that():
    classes = np.repeat(range(5), 20)
    check = LabelCheck(sounds(classes), [(NAMES[each],) for each in classes])
    asked = [
        (CENTRES[0], ("dog", "engine"), "dog"),
        (CENTRES[3], ("dog", "engine"), "engine"),
        (CENTRES[1], ("dog", "engine"), None),
        (CENTRES[0] + CENTRES[3], ("dog", "engine"), None),
        (CENTRES[6], ("dog",), None),
        (CENTRES[2], (), "bell"),
        (CENTRES[7], (), None),
    ]
    embeddings, candidates, expected = zip(*asked, strict=True)
    assert check.choose(np.array(embeddings), candidates) == list(expected)


def test_a_large_corpus_is_held_against_a_bounded_number_of_examples(monkeypatch):
    monkeypatch.setattr(module, "MAX_EXAMPLES", 40)
    labels = [(NAMES[each],) for each in np.repeat(range(3), [500, 300, 4])]
    examples = module._examples(labels, np.arange(len(labels)))
    assert {name: len(rows) for name, rows in examples.items()} == {"dog": 18, "rain": 18, "bell": 4}


def test_tags_give_their_most_specific_form_or_the_candidate_that_they_fit():
    tags = ["Animal", "Rain", "Dog", "Bark"]
    assert label_from_tags(tags, ()) == "Bark" and label_from_tags([], ()) is None
    assert label_from_tags(tags, ("dog", "rain")) == "dog" and label_from_tags(tags, ("bell",)) is None
