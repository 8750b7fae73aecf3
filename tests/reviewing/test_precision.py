import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest

from solomix.corpus.decisions import Decision
from solomix.curation.precision import Estimate, RandomSample, offer, share_interval


def population(count, seed=0):
    """Each clip is single with the chance that its score gives."""
    rng = np.random.default_rng(seed)
    scores = rng.random(count) ** 0.5
    ids = [str(number) for number in range(count)]
    return pl.DataFrame({"clip_id": ids, "p_single": scores}), rng.random(count) < scores


def sample_of(clips, detector="one"):
    return RandomSample(clips, {"detector": detector, "threshold": 0.5})


def answers(clip_ids, truth, sample=None):
    return {
        each: Decision(each, "", None, None, "", "", "single" if truth[int(each)] else "multi", None, sample)
        for each in clip_ids
    }


@pytest.mark.parametrize(("hits", "sampled"), [(0, 7), (45, 50), (100, 100), (1, 2)])
def test_the_interval_is_the_exact_one_and_closes_when_all_is_heard(hits, sampled):
    expected = binomtest(hits, sampled).proportion_ci()
    assert share_interval(hits, sampled, 10**9) == pytest.approx(expected, abs=1e-6)
    assert share_interval(hits, sampled, sampled + 1) == pytest.approx(expected, abs=1e-6)
    assert share_interval(hits, sampled, sampled) == (hits / sampled, hits / sampled)


def test_clips_that_were_picked_never_make_a_sample():
    clips, truth = population(2000)
    sample = sample_of(clips)
    picked = answers(clips.filter(pl.col("p_single") < 0.97)["clip_id"], truth)
    assert sample.estimate(picked) is None and sample.curve(picked) == []
    # They count when their turn comes, so the estimate is that of a sample with no picking before it.
    first = sample.kept["clip_id"].head(400)
    drawn = answers([each for each in first if each not in picked], truth, "one")
    found = sample.estimate(picked | drawn)
    assert found.sampled > 300 and found == sample.estimate(answers(first[: found.sampled], truth, "one"))


def test_a_clip_that_is_passed_over_holds_back_those_after_it():
    clips, truth = population(500)
    sample = sample_of(clips)
    made = answers(sample.kept["clip_id"].head(30), truth, "one")
    del made[sample.kept["clip_id"][12]]
    assert (sample.estimate(made).sampled, *sample.skipped(made)) == (
        12,
        "sample",
        sample.kept["clip_id"][12],
        17,
    )


def test_unsure_counts_against_and_another_detector_needs_another_sample():
    clips, _ = population(500)
    first, *others = sample_of(clips).kept["clip_id"].head(40)
    made = answers(others, [True] * 500, "one")
    made[first] = Decision(first, "", None, None, "", "", "unsure", None, "one")
    assert sample_of(clips).estimate(made)[2:6] == (40, 39, 1, 39 / 40)
    assert sample_of(clips, "tuned on those").estimate(made) is None


def test_only_a_sample_of_all_clips_offers_a_lower_threshold():
    clips, truth = population(3000)
    sample = sample_of(clips)
    of_kept, of_all = (answers(each["clip_id"].head(600), truth, "one") for each in (sample.kept, sample.all))
    assert offer(sample.curve(of_kept), 0.68).estimate.threshold == 0.5
    assert offer(sample.curve(of_all), 0.68).estimate.threshold < 0.5
    assert (
        offer(sample.curve(answers(sample.kept["clip_id"].head(20), truth, "one")), 0.6).estimate.precision
        >= 0.6
    )
    assert offer(sample.curve(answers(sample.kept["clip_id"].head(20), ~truth, "one")), 0.9) is None


def test_a_threshold_that_keeps_a_handful_of_clips_is_not_offered():
    assert offer([Estimate(0.99, 1, 1, 1, 0, 1.0, 1.0, 1.0)], 0.9) is None


def test_intervals_cover_and_offered_thresholds_keep_their_word():
    clips, truth = population(2500)
    scores, covered, kept_word = clips["p_single"].to_numpy(), [], []
    for draw in range(120):
        sample = sample_of(clips, str(draw))
        curve = sample.curve(answers(sample.kept["clip_id"].head(250), truth, str(draw)))
        covered.append(curve[0].low <= truth[scores >= 0.5].mean() <= curve[0].high)
        if (offered := offer(curve, 0.82)) and offered.is_assured:
            kept_word.append(truth[scores >= offered.estimate.threshold].mean() >= 0.82)
    assert np.mean(covered) >= 0.93 and len(kept_word) > 80 and np.mean(kept_word) >= 0.93
