import polars as pl
import pytest

from solomix.errors import SolomixError
from solomix.training.sources import training_part


def taken(**splits_by_corpus):
    rows = [(corpus, name) for corpus, names in splits_by_corpus.items() for name in names]
    clips = pl.DataFrame(rows, {"corpus": pl.String, "split": pl.String}, orient="row")
    return training_part(clips, "it")["split"].to_list()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["fit", "holdout"], ["fit"]),
        (["train", "calibration", None], ["train"]),
        (["train-clean-100", "dev-clean", "test-other"], ["train-clean-100"]),
        (["dev-train", "dev-test", "eval"], ["dev-train"]),
        (["development", "validation", "evaluation"], ["development"]),
        (["train", "development"], ["train"]),
        ([None, "held_out"], [None]),
        (["fold1"], ["fold1"]),
    ],
)
def test_only_training_splits_are_taken(names, expected):
    assert taken(a=names) == expected


def test_each_corpus_is_judged_by_its_own_splits():
    assert taken(a=["train", "val"], b=["development"], c=[None], d=["holdout"]) == [
        "train",
        "development",
        None,
    ]


@pytest.mark.parametrize(
    "corpora", [{"a": ["fold1", "fold2"]}, {"a": ["x", "test"]}, {"a": ["train"], "b": ["x"]}]
)
def test_names_that_say_nothing_are_refused_with_a_fix(corpora):
    with pytest.raises(SolomixError, match=r"not clear which splits.*solomix split"):
        taken(**corpora)
