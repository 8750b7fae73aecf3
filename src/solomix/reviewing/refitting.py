"""Refit the detector's last layer to a person's labels, starting from its present score."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy
from scipy.special import expit, log_expit

from solomix.audio.decode import DecodeError, stream_audio
from solomix.audio.spectrogram import RATE_HZ
from solomix.corpus.splits import assign_splits
from solomix.detector.judgement import Judgement
from solomix.detector.model import Head, OnnxDetector, logit
from solomix.detector.score import score_stream
from solomix.engine.local import in_batches, map_batches
from solomix.errors import SolomixError
from solomix.messages import log, some_of

FOLDS = 5
MIN_OF_EACH_VERDICT = 10
# Standard deviations of the prior on each change. That of the features' weights is chosen on held-out folds.
OFFSET_SPREAD, SLOPE_SPREAD = 1.0, 0.2
WEIGHT_SPREADS = (0.0, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32)


class Window(NamedTuple):
    p_single: float
    summary: np.ndarray
    is_only_window: bool = False


class _Recorder:
    """A detector that notes each summary. It calls no frame solo, so that no segments are scored."""

    def __init__(self, base: OnnxDetector, head: Head | None) -> None:
        self.base, self.head, self.digest = base, head, base.digest
        self.windows: list[Window] = []

    def __call__(self, audio: np.ndarray, power: np.ndarray) -> Judgement:
        found = self.base(audio, power)
        assert found.summary is not None
        p_single = self.head(found.p_single, found.summary) if self.head else found.p_single
        self.windows.append(Window(p_single, found.summary))
        return found._replace(p_single=p_single, p_frames=np.zeros_like(found.p_frames))


def tuned_head(clips: pl.DataFrame, base: OnnxDetector, workers: int | None) -> tuple[Head, pl.DataFrame]:
    """A head fitted to all of `clips`, which have `is_single` and `digest`, and the clips with two scores.

    `before` is the base's. `after` is from a head that met neither the clip's recording nor a copy of its
    file, in fitting or in choosing how far to move.
    """
    _check_enough(clips)
    deciding = _deciding_windows(clips, base, [None] * clips.height, "Scoring labelled clips", workers)
    is_lost = pl.Series([each is None for each in deciding])
    if lost := clips.filter(is_lost)["path"].to_list():
        log.warning(f"{len(lost):,} of the labelled clips cannot be read, and are left out: {some_of(lost)}.")
        _check_enough(clips := clips.filter(~is_lost))
    windows = list(filter(None, deciding))
    before, summaries, _ = (np.array(column, np.float64) for column in zip(*windows, strict=True))
    examples = Examples(logit(before), summaries, clips["is_single"].to_numpy(), _folds(clips))
    heads = {fold: _best_head(examples.where(examples.folds != fold)) for fold in np.unique(examples.folds)}
    after = _scores_with(clips, windows, base, [heads[fold] for fold in examples.folds], workers)
    scores = clips.with_columns(before=before, after=after, fold=examples.folds)
    return _best_head(examples), scores.drop_nulls("after")


def _scores_with(
    clips: pl.DataFrame,
    windows: Sequence[Window],
    base: OnnxDetector,
    heads: Sequence[Head],
    workers: int | None,
) -> pl.Series:
    """As `curate` would give. A long recording is scored again: another window may now decide its score."""
    scores: list[float | None] = [head(*window[:2]) for head, window in zip(heads, windows, strict=True)]
    long = [row for row, window in enumerate(windows) if not window.is_only_window]
    again = _deciding_windows(
        clips[long], base, [heads[row] for row in long], "Scoring held-out clips", workers
    )
    for row, window in zip(long, again, strict=True):
        scores[row] = window.p_single if window else None
    return pl.Series(scores, dtype=pl.Float64)


class Examples(NamedTuple):
    logits: np.ndarray
    summaries: np.ndarray
    is_single: np.ndarray
    folds: np.ndarray

    def where(self, chosen: np.ndarray) -> "Examples":
        return Examples(*(column[chosen] for column in self))


def fit_head(examples: Examples, weight_spread: float) -> Head:
    """Logistic regression for a change to the present logit, with a Gaussian prior that there is none."""
    logits, summaries, is_single, _ = examples
    centre, deviations = summaries.mean(axis=0), summaries.std(axis=0)
    # A feature that barely moves in these clips may move in others, so it is not scaled up far.
    scale = weight_spread / np.maximum(deviations, deviations.mean() / 2 + 1e-6)
    inputs = np.column_stack(
        [np.full(len(logits), OFFSET_SPREAD), SLOPE_SPREAD * logits, (summaries - centre) * scale]
    )

    def loss_and_gradient(change: np.ndarray) -> tuple[float, np.ndarray]:
        moved = logits + inputs @ change
        loss = log_losses(moved, is_single).sum() + change @ change / 2
        return loss, inputs.T @ (expit(moved) - is_single) + change

    change = scipy.optimize.minimize(
        loss_and_gradient, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B"
    ).x
    weights = change[2:] * scale
    return Head(1 + SLOPE_SPREAD * change[1], OFFSET_SPREAD * change[0] - weights @ centre, weights)


def log_losses(logits: np.ndarray, is_single: np.ndarray) -> np.ndarray:
    return -log_expit(np.where(is_single, logits, -logits))


def _best_head(examples: Examples) -> Head:
    def held_out_loss(weight_spread: float) -> float:
        total = 0.0
        for fold in np.unique(examples.folds):
            head = fit_head(examples.where(examples.folds != fold), weight_spread)
            logits, summaries, is_single, _ = examples.where(examples.folds == fold)
            total += log_losses(head.logits(logits, summaries), is_single).sum()
        return total

    return fit_head(examples, min(WEIGHT_SPREADS, key=held_out_loss))


def _folds(clips: pl.DataFrame) -> np.ndarray:
    shares = {str(fold): 1 / FOLDS for fold in range(FOLDS)}
    folds = assign_splits(clips, shares, 0, clips["digest"])
    if folds.n_unique() < FOLDS:
        raise SolomixError(
            f"The labelled clips come from fewer than {FOLDS} different recordings, too few to hold some "
            "out. Review clips of other recordings."
        )
    return folds.cast(pl.Int64).to_numpy()


def _check_enough(clips: pl.DataFrame) -> None:
    single = int(clips["is_single"].sum())
    if min(single, clips.height - single) < MIN_OF_EACH_VERDICT:
        raise SolomixError(
            f"Tuning needs at least {MIN_OF_EACH_VERDICT} clips that you marked single and as many marked "
            f"multi. This run has {single:,} and {clips.height - single:,}. Mark more with `solomix review`."
        )


def _deciding_windows(
    clips: pl.DataFrame, base: OnnxDetector, heads: Sequence[Head | None], title: str, workers: int | None
) -> list[Window | None]:
    """For each clip, the window that decides its score."""

    def deciding(head: Head | None, path: str, start_s: float | None, end_s: float | None) -> Window | None:
        recorder = _Recorder(base, head)
        try:
            p_single = score_stream(stream_audio(path, RATE_HZ, start_s, end_s), recorder).p_single
        except DecodeError:
            return None
        if p_single is None:
            return None
        window = min(recorder.windows, key=lambda each: abs(each.p_single - p_single))
        return window._replace(is_only_window=len(recorder.windows) == 1)

    jobs = list(zip(heads, clips["path"], clips["start_s"], clips["end_s"], strict=True))
    batches = map_batches(
        lambda batch: [deciding(*job) for job in batch], in_batches(jobs, 16), title, workers, threads=True
    )
    return [each for batch in batches for each in batch]
