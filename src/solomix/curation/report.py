"""report.html for a run: what was kept, what went wrong, and examples to hear."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from solomix.audio.decode import DecodeError
from solomix.curation.audit.report import flag_sections
from solomix.curation.clap_labels import DOUBTED_PAST_RANK
from solomix.curation.run import Run
from solomix.detector.inputs import FRAME_S
from solomix.io.folders import REPORT_FILE
from solomix.messages import duration
from solomix.pages.players import EXAMPLE_S, Player, read_to_play
from solomix.pages.shell import plot_line, render_page, stretch_text, write_page

EXAMPLES_PER_GROUP = 6
MAX_ROWS = 600
HISTOGRAM_BINS = 40
PLACE = ("path", "start_s", "end_s")
# By verdict, the class of its colour and its name. A scored clip is skipped only if a person was unsure.
HISTOGRAM_SERIES = {"single": ("single", "kept"), "multi": ("multi", "multi"), "skipped": ("third", "unsure")}


def write_run_report(run: Run) -> None:
    clips, threshold = run.clips, run.settings["threshold"]
    analysis, problems = run.analysis, clips.filter(pl.col("p_single").is_null()).sort("verdict", *PLACE)
    largest = analysis.largest_classes
    others = analysis.classes.join(largest, "label", "anti", maintain_order="left")
    write_page(
        run.folder / REPORT_FILE,
        "curation/report.html",
        corpora=clips["corpus"].drop_nulls().unique(maintain_order=True).head(5).to_list(),
        summary=run.summary,
        review=run.review_summary,
        precision=run.precision,
        threshold=threshold,
        histogram=[(*names, _counts(clips, verdict)) for verdict, names in HISTOGRAM_SERIES.items()],
        example_s=EXAMPLE_S,
        settings=run.settings,
        analysis=analysis,
        largest_classes=largest.to_dicts(),
        other_classes=others.head(MAX_ROWS).to_dicts(),
        num_other_classes=others.height,
        audit=(audit := run.audit_summary),
        flag_sections=flag_sections(clips) if audit else [],
        doubts=_doubts(run) if run.settings.get("clap") else None,
        problems=problems.select(*PLACE, "verdict", "reason").head(MAX_ROWS).to_dicts(),
        num_problems=problems.height,
        groups=_example_groups(run, threshold, EXAMPLES_PER_GROUP),
    )


def run_html(run: Run) -> str:
    """For a notebook: the totals, and the first example of each of the report's groups."""
    groups = _example_groups(run, run.settings["threshold"], 1)
    players = [
        replace(example["player"], name=f"{title}: {example['name']}")
        for title, examples in groups.items()
        for example in examples
        if not example["problem"]
    ]
    values = {"run": run, "summary": run.summary, "report": run.folder / REPORT_FILE, "players": players}
    return render_page("curation/notebook.html", **values)


def _counts(clips: pl.DataFrame, verdict: str) -> list[int]:
    scores = clips.filter(verdict=verdict)["p_single"].drop_nulls().to_numpy()
    return np.histogram(scores, HISTOGRAM_BINS, (0, 1))[0].tolist()


def _doubts(run: Run) -> dict[str, Any]:
    doubted = run.clips.filter("label_doubtful").sort("label_rank", "clip_id", descending=[True, False])
    return {
        "clips": doubted.select(*PLACE, "label", "label_rank", "sounds_like").head(MAX_ROWS).to_dicts(),
        "count": doubted.height,
        "past_rank": DOUBTED_PAST_RANK,
        "labelled_segments": run.segments["label"].count(),
    }


def _example_groups(run: Run, threshold: float, most: int) -> dict[str, list[dict[str, Any]]]:
    score, verdict = pl.col("p_single"), pl.col("verdict")
    left = run.clips.select("clip_id", *PLACE, "label", "verdict", "duration_s", "p_single").drop_nulls(
        "p_single"
    )
    # A small run shares its clips out among the groups, rather than showing one twice.
    count = min(most, -(-left.height // 3))
    chosen = {}
    for title, belongs, order in (
        ("Surest single", verdict == "single", -score),
        ("Surest multi", verdict == "multi", score),
        ("Borderline", pl.lit(True), (score - threshold).abs()),
    ):
        chosen[title] = left.filter(belongs).bottom_k(count, by=[order, "clip_id"]).sort(order, "clip_id")
        left = left.join(chosen[title], on="clip_id", how="anti")
    p_frames = run.p_frames(pl.concat(chosen.values())["clip_id"].to_list())
    return {
        title: [_example(clip, p_frames[clip["clip_id"]], run) for clip in clips.to_dicts()]
        for title, clips in chosen.items()
    }


def _example(clip: dict[str, Any], p_frames: np.ndarray, run: Run) -> dict[str, Any]:
    """A long recording is shown around its most doubtful moment."""
    length_s = min(EXAMPLE_S, clip["duration_s"])
    doubt_s = np.nan_to_num(p_frames, nan=2).argmin() * FRAME_S
    offset_s = float(np.clip(doubt_s - length_s / 2, 0, clip["duration_s"] - length_s))
    start_s = (clip["start_s"] or 0.0) + offset_s
    is_whole_file = length_s == clip["duration_s"] and not stretch_text(clip["start_s"], clip["end_s"])
    when = duration(length_s) if is_whole_file else stretch_text(start_s, start_s + length_s)
    name, decision = Path(clip["path"]).name, run.decisions.get(clip["clip_id"])
    example = clip | {"name": name, "when": when, "is_reviewed": bool(decision and decision.verdict)}
    try:
        audio, rate_hz = read_to_play(clip["path"], start_s, start_s + length_s)
    except DecodeError as error:
        return example | {"problem": error.reason}
    if not len(audio):
        return example | {"problem": "has changed since it was scored"}
    across = ((np.arange(len(p_frames)) + 0.5) * FRAME_S - offset_s) / length_s
    shown = (across >= 0) & (across <= 1) & np.isfinite(p_frames)
    solo = run.segments.filter(clip_id=clip["clip_id"]).select("start_s", "end_s").to_numpy()
    return example | {
        "problem": None,
        "player": Player.of(audio, rate_hz, f"{name}, {when}", from_s=start_s),
        "line": plot_line(across[shown], 1 - p_frames[shown]),
        "solo": [
            (first, last) for first, last in ((solo - start_s) / length_s).clip(0, 1).tolist() if last > first
        ],
    }
