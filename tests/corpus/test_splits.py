import numpy as np
import polars as pl
import pytest

from solomix.corpus.sources import read_sources
from solomix.corpus.splits import assign_splits, shared_clips
from solomix.errors import SolomixError

FRACTIONS = {"train": 0.7, "val": 0.1, "test": 0.2}


def clips_of(recordings):
    return pl.DataFrame({"recording": [f"r{number}" for number in recordings]})


@pytest.mark.parametrize("seed", range(5))
def test_no_recording_or_fingerprint_is_on_two_sides(seed):
    random = np.random.default_rng(seed)
    clips, fingerprints = clips_of(random.integers(600, size=1000)), random.integers(2500, size=1000)
    table = clips.with_columns(assign_splits(clips, FRACTIONS, seed, fingerprints), copy=fingerprints)
    assert set(table["split"]) == set(FRACTIONS)
    for key in ("recording", "copy"):
        assert table.group_by(key).agg(pl.col("split").n_unique())["split"].max() == 1


def test_fractions_hold_and_the_seed_matters():
    clips = clips_of(range(10_000))
    splits = assign_splits(clips, FRACTIONS, 0)
    assert dict(splits.value_counts(normalize=True).rows()) == pytest.approx(FRACTIONS, abs=0.02)
    assert (splits == assign_splits(clips, FRACTIONS, 1)).mean() == pytest.approx(0.54, abs=0.02)


def test_adding_and_reordering_clips_moves_none():
    before = assign_splits(clips_of(range(300)), FRACTIONS, 0)
    after = assign_splits(clips_of(reversed(range(500))), dict(reversed(FRACTIONS.items())), 0)
    assert after.reverse().head(300).equals(before)


def test_an_empty_split_is_reported(caplog):
    assign_splits(clips_of([1, 1]), FRACTIONS, 0)
    assert caplog.text.count("is empty") == 2


@pytest.mark.parametrize("fractions", [{}, {"a": 0.5}, {"a": 1.5, "b": -0.5}, {"a": float("nan")}])
def test_bad_fractions(fractions):
    with pytest.raises(SolomixError, match="add up to 1"):
        assign_splits(clips_of([1]), fractions, 0)


def test_equal_names_in_unrelated_folders_are_not_shared(caplog):
    train = pl.DataFrame({"recording": ["file:a.wav"], "path": ["/train/a.wav"]})
    assert shared_clips(train.with_columns(path=pl.lit("/test/a.wav")), train).height == 0
    assert not caplog.text
    assert shared_clips(train, train).height == 1


def test_esc50_shares_recordings_with_fsd50k(real_data, caplog):
    train, test = (
        read_sources([real_data / "layouts" / name], keep_absent=True) for name in ("fsd50k", "esc50")
    )
    assert shared_clips(test, train).height == 630
