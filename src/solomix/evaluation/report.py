"""The page beside a table of scores: means, breakdowns, and outputs to hear from the worst to the best."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from solomix.evaluation.benchmark import Benchmark, Case
from solomix.evaluation.intervals_plot import plotted
from solomix.evaluation.metrics import energy
from solomix.evaluation.scores import IS_MIXED, Scores
from solomix.evaluation.scoring import base_estimate
from solomix.evaluation.systems import System
from solomix.pages.players import EXAMPLE_S, Player, busiest_stretch, listening_gain
from solomix.pages.shell import stretch_text, write_page

EXAMPLES = 5
REACH_DB = 30
HISTOGRAM_BINS = 40  # even, so that 0 dB is an edge


def is_scores_report(path: Path) -> bool:
    with path.open("rb") as file:
        return b"<title>Scores of " in file.read(1000)


def write_scores_report(scores: Scores, system: System, benchmark: Benchmark) -> None:
    gains_db = scores.table.filter(IS_MIXED)["si_sdr_i"].to_numpy().clip(-REACH_DB, REACH_DB)
    histogram = [
        (colour, name, np.histogram(part, HISTOGRAM_BINS, (-REACH_DB, REACH_DB))[0].tolist())
        for colour, name, part in (
            ("multi", "no better", gains_db[gains_db <= 0]),
            ("single", "better", gains_db[gains_db > 0]),
        )
    ]
    metric, column = ("SI-SDRi", "si_sdr_i") if len(gains_db) else ("SI-SDR", "si_sdr")
    ranked = (
        scores.table.select("mixture", "query", "is_silent", score=column)
        .drop_nulls("score")
        .sort("score", "mixture")
    )
    ranks = np.linspace(0, ranked.height - 1, min(EXAMPLES, ranked.height)).round().astype(int)
    cases = {(case.mixture, case.query): case for case in benchmark.cases}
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
        example_s=EXAMPLE_S,
        histogram=histogram if len(gains_db) else None,
        reach_db=REACH_DB,
        metric=metric,
        examples=[
            row | _example(system, benchmark, cases[row["mixture"], row["query"]], row["is_silent"])
            for row in ranked[ranks].to_dicts()
        ],
    )


def _example(system: System, benchmark: Benchmark, case: Case, is_silent: bool) -> dict[str, Any]:
    (mixture, stems, _), rate_hz = benchmark.audio(case), benchmark.rate_hz
    output, base = base_estimate(system.outputs(case, mixture), stems, system.takes_query), stems[0]
    # An output that was scored as silent stays so: turning it up would play what did not count.
    scale = 1.0 if is_silent else float(np.sqrt(energy(base) / energy(output)))
    change_db = round(20 * math.log10(scale))
    change = f"turned {'up' if change_db > 0 else 'down'} by {abs(change_db)} dB" if change_db else ""
    played = slice(2) if benchmark.channels == 2 else 0  # of an array or of ambisonics, the first channel
    mixture, output, base = (
        each.reshape(-1, benchmark.channels)[:, played] for each in (mixture, output, base)
    )
    shown = busiest_stretch([base], rate_hz)
    sounds = {"Mixture": mixture[shown], "Output": output[shown] * scale, "True base": base[shown]}
    gain, from_s = listening_gain(sounds["Mixture"], rate_hz, list(sounds.values())), shown.start / rate_hz
    notes = {"Output": "silent" if is_silent else change}
    return {
        "when": stretch_text(from_s, shown.stop / rate_hz) if len(base[shown]) < len(base) else "",
        "sounds": [
            (title, notes.get(title, ""), Player.of(audio, rate_hz, f"{title}: {case.mixture}", gain, from_s))
            for title, audio in sounds.items()
        ],
    }
