"""Tune the detector to the clips that a person marked, and measure the change on held-out clips."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from solomix.corpus.outputs import own_folder
from solomix.curation.run import Run
from solomix.detector.model import TUNED_FILE, logit, save_tuned, tunable_base
from solomix.evaluation.intervals import Interval, mean_interval
from solomix.io.folders import exclusive
from solomix.reviewing.refitting import log_losses, tuned_head
from solomix.reviewing.session import run_folder


@dataclass(frozen=True, repr=False)
class Tuning:
    folder: Path
    threshold: float
    scores: pl.DataFrame  # a row for each labelled clip: `is_single`, and held-out `before` and `after`
    figures: pl.DataFrame  # a row for `before` and one for `after`
    loss_change: Interval  # in the mean log loss, with a 95% interval over recordings; under 0 is better

    def __repr__(self) -> str:
        return f"Tuning({str(self.folder)!r}, {self.figures.to_dicts()})"


def tune(
    run: str | Path | Run, out: str | Path, *, detector: str | Path | None = None, workers: int | None = None
) -> Tuning:
    """Fit the detector to the clips marked single or multi in `run`, and write it into the folder `out`.

    It starts from `detector`, by default the run's own. Of a tuned one it takes the untuned base, which has
    never met the labels that are held out.
    """
    opened, out = Run.open(run_folder(run)), own_folder(out, TUNED_FILE)
    base = tunable_base(detector or opened.settings.get("detector_path"))
    labels = [
        (each.clip_id, each.verdict == "single", each.digest)
        for each in opened.decisions.values()
        if each.verdict in ("single", "multi")
    ]
    schema = {"clip_id": pl.String, "is_single": pl.Boolean, "digest": pl.String}
    clips = opened.clips.select("clip_id", "path", "start_s", "end_s", "recording").join(
        pl.DataFrame(labels, schema, orient="row"), "clip_id", maintain_order="left"
    )
    head, scores = tuned_head(clips, base, workers)
    threshold, is_single = opened.settings["threshold"], scores["is_single"].to_numpy()
    losses = {name: log_losses(logit(scores[name].to_numpy()), is_single) for name in ("before", "after")}
    figures = pl.concat([_figures(scores, name, threshold, loss) for name, loss in losses.items()])
    change = mean_interval(losses["after"] - losses["before"], scores["recording"].to_numpy())
    with exclusive(out):
        card = {"labels": scores.height, "threshold": threshold, "held_out": figures.to_dicts()}
        save_tuned(out, base, head, card)
    return Tuning(out, threshold, scores.drop("digest"), figures, change)


def _figures(scores: pl.DataFrame, name: str, threshold: float, losses: np.ndarray) -> pl.DataFrame:
    is_single, is_kept = pl.col("is_single"), pl.col(name) >= threshold
    singles, hits = is_single.sum().cast(pl.Float64), (is_single & is_kept).sum()
    return scores.select(
        detector=pl.lit(name),
        # The chance that a single clip outscores a multi one, from the singles' mean rank.
        auc=(pl.col(name).rank().filter(is_single).mean() - (singles + 1) / 2) / (pl.len() - singles),
        accuracy=(is_single == is_kept).mean(),
        precision=hits / is_kept.sum(),
        recall=hits / singles,
        log_loss=pl.lit(float(losses.mean())),
    ).fill_nan(None)
