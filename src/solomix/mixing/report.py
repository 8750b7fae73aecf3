"""report.html for a mixture set: its levels, and examples to hear with their stems."""

from typing import Any

import numpy as np
import polars as pl

from solomix.audio import levels
from solomix.audio.decode import read_audio
from solomix.io.folders import REPORT_FILE
from solomix.mixing.sets import MixtureSet
from solomix.pages.players import EXAMPLE_S, Player, busiest_stretch, listening_gain
from solomix.pages.shell import plot_line, stretch_text, write_page

EXAMPLES = 6
PLOT_RANGE_DB = 50
PLOT_POINTS = 150
HISTOGRAM_BINS = 31  # odd, so that 0 dB is in the middle of one
MAX_ROWS = 300


def write_mixtures_report(mixtures: MixtureSet) -> None:
    table, settings = mixtures.table, mixtures.settings
    added = (
        table.filter(pl.col("stems").list.len() > 1)
        .select(pl.col("level_db", "distances", "labels").list.slice(1))
        .explode("level_db", "distances", "labels")
    )
    reach_db = max(settings["gamma_db"], np.ceil(np.abs(added["level_db"].to_numpy()).max(initial=1)))
    counts, _ = np.histogram(added["level_db"], HISTOGRAM_BINS, (-reach_db, reach_db))
    level_db = pl.col("level_db")
    classes = added.group_by("labels").agg(
        count=pl.len(), mean_db=level_db.mean(), quieter=(level_db < 0).mean(), louder=(level_db > 0).mean()
    )
    write_page(
        mixtures.folder / REPORT_FILE,
        "mixing/report.html",
        settings=settings,
        count=table.height,
        num_clips=table["clip_ids"].explode().n_unique(),
        distances=added["distances"].value_counts(normalize=True).sort("distances", nulls_last=True).rows(),
        histogram=[("third", "added sounds", counts.tolist())],
        example_s=EXAMPLE_S,
        reach_db=reach_db,
        classes=classes.sort("count", "labels", descending=[True, False]).head(MAX_ROWS).to_dicts(),
        examples=[_example(mixtures, row) for row in table.head(EXAMPLES).to_dicts()],
    )


def _example(mixtures: MixtureSet, row: dict[str, Any]) -> dict[str, Any]:
    rate_hz, name = mixtures.settings["rate_hz"], row["mixture"]
    whole = [read_audio(mixtures.folder / file, rate_hz) for file in (name, *row["stems"])]
    shown = busiest_stretch(whole[1:], rate_hz)
    mixture, *stems = (audio[shown] for audio in whole)
    # One gain for all, so that the stems are heard at their levels in the mixture.
    gain = listening_gain(mixture, rate_hz, stems)
    powers = np.array([levels.block_powers(stem, -(-len(stem) // PLOT_POINTS)) for stem in stems]) + 1e-20
    depths = np.minimum(1, -10 * np.log10(powers / powers.max()) / PLOT_RANGE_DB)
    across = (np.arange(depths.shape[1]) + 0.5) / depths.shape[1]
    is_part = len(mixture) < len(whole[0])
    return row | {
        "when": stretch_text(shown.start / rate_hz, shown.stop / rate_hz) if is_part else "",
        "player": Player.of(mixture, rate_hz, f"Mixture {name}", gain),
        "stem_players": [
            Player.of(stem, rate_hz, f"Stem of {name}: {clip_id}", gain)
            for stem, clip_id in zip(stems, row["clip_ids"], strict=True)
        ],
        "lines": [plot_line(across, depth) for depth in depths],
    }
