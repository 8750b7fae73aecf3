"""A person's say on flagged clips."""

import polars as pl
import pytest

import solomix
from solomix.corpus.sources import read_sources
from solomix.reviewing.queues import Filters, queue_of


@pytest.fixture
def run(corpus):
    """Its five clips are one tone at five levels, so all but the loudest, dog/a.wav, are duplicates."""
    return solomix.curate(corpus, corpus.with_name("run"), workers=1).folder


def in_use(run):
    return dict(read_sources(run).select("clip_id", "label").rows())


def test_decisions_override_flags_and_leave_verdicts_alone(corpus, run, reviewing):
    assert in_use(run) == {"dog/a.wav": "dog"}
    with reviewing(run) as review:
        assert queue_of(review, Filters(order="class", flag="duplicate")).rows == [1, 2, 3, 4]
        review.mark("dog/a.wav", "single", keep=False)
        review.mark("dog/b.wav", None, keep=True, label=" fox ")
        review.mark("dog/c.wav", None, keep=True)
        review.mark("rain/e.wav", "single")
        assert queue_of(review, Filters(flag="any")).rows == [3]
        assert queue_of(review, Filters(order="class")).rows == [1, 2, 3]
        assert review.sample.curve({"dog/b.wav": review.decisions["dog/b.wav"]}) == []
    expected = {"dog/b.wav": "fox", "dog/c.wav@0.5-1.5": None, "rain/e.wav": "rain"}
    assert in_use(run) == expected
    again = solomix.curate(corpus, run, workers=1)
    assert in_use(run) == expected and again.clips["dropped"].to_list() == [True, False, False, True, False]
    relabelled = again.clips.filter(pl.col("label") != pl.col("source_label"))
    assert relabelled.select("label", "labels", "source_label", "review").rows() == [
        ("fox", ["fox"], "dog", None)
    ]
    assert again.review_summary.items() >= {"single": 2, "kept": 2, "dropped": 1, "relabelled": 1}.items()
