"""The page beside a table of scores: means, breakdowns, and outputs to hear from the worst to the best."""

from pathlib import Path
from typing import Any

import numpy as np
import soxr

from solomix.audio import levels
from solomix.audio.spectrogram import RATE_HZ
from solomix.evaluation.benchmark import Benchmark, Case
from solomix.evaluation.intervals_plot import plotted
from solomix.evaluation.scores import IS_MIXED, Scores
from solomix.evaluation.scoring import base_estimate
from solomix.evaluation.systems import System
from solomix.pages.shell import listening_gain, sound_uri, spectrogram_uri, write_page

EXAMPLES = 5
EXAMPLE_S = 30
REACH_DB = 30
HISTOGRAM_BINS = 40  # even, so that 0 dB is an edge


def is_scores_report(path: Path) -> bool:
    with path.open("rb") as file:
        return b"<title>Scores of " in file.read(1000)


def write_scores_report(scores: Scores, system: System, benchmark: Benchmark) -> None:
    gains_db = scores.table.filter(IS_MIXED)["si_sdr_i"].to_numpy().clip(-REACH_DB, REACH_DB)
    counts, _ = np.histogram(gains_db, HISTOGRAM_BINS, (-REACH_DB, REACH_DB))
    metric, column = ("SI-SDRi", "si_sdr_i") if len(gains_db) else ("SI-SDR", "si_sdr")
    ranked = (
        scores.table.select("mixture", "query", score=column).drop_nulls("score").sort("score", "mixture")
    )
    ranks = np.linspace(0, ranked.height - 1, min(EXAMPLES, ranked.height)).round().astype(int)
    cases = {case.mixture: case for case in benchmark.cases}
    write_page(
        scores.report,
        "evaluation/report.html",
        name="/".join(Path(scores.settings["model"]).parts[-2:]),
        settings=scores.settings,
        count=scores.table.height,
        notes=scores.notes,
        summary=plotted(scores.summary),
        by_level=plotted(scores.by_level),
        by_stems=plotted(scores.by_stems),
        by_class=plotted(scores.by_class),
        histogram=counts.tolist() if len(gains_db) else None,
        reach_db=REACH_DB,
        metric=metric,
        examples=[
            row | {"sounds": _sounds(system, benchmark, cases[row["mixture"]])}
            for row in ranked[ranks].to_dicts()
        ],
    )


def _sounds(system: System, benchmark: Benchmark, case: Case) -> list[dict[str, Any]]:
    mixture, stems, _ = benchmark.audio(case)
    estimate = base_estimate(system.outputs(case, mixture), stems, system.takes_query)
    sounds = {
        name: soxr.resample(audio[: EXAMPLE_S * benchmark.rate_hz], benchmark.rate_hz, RATE_HZ)
        for name, audio in {"Mixture": mixture, "Output": estimate, "True base": stems[0]}.items()
    }
    gain = min(listening_gain(sounds["Mixture"]), 0.99 / max(1e-9, *map(levels.peak, sounds.values())))
    return [
        {"name": name, "sound": sound_uri(audio * gain), "picture": spectrogram_uri(audio)}
        for name, audio in sounds.items()
    ]
