"""report.html for a mixture set: its levels, and examples to hear with their stems."""

from typing import Any

import numpy as np
import polars as pl

from solomix.audio import levels
from solomix.io.folders import REPORT_FILE
from solomix.mixing.notebook import for_speakers
from solomix.mixing.recipe import BACKGROUND
from solomix.mixing.sets import POSITION_COLUMNS, MixtureSet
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
        .filter(pl.col("distances").ne_missing(BACKGROUND))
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
        durations_s=table["duration_s"],
        has_background=(table["distances"].list.last() == BACKGROUND).any(),
        num_clips=table["clip_ids"].explode().n_unique(),
        distances=added["distances"].value_counts(normalize=True).sort("distances", nulls_last=True).rows(),
        histogram=[("third", "added sounds", counts.tolist())],
        example_s=EXAMPLE_S,
        reach_db=reach_db,
        classes=classes.sort("count", "labels", descending=[True, False]).head(MAX_ROWS).to_dicts(),
        examples=[_example(mixtures, index) for index in range(min(EXAMPLES, table.height))],
    )


def _example(mixtures: MixtureSet, index: int) -> dict[str, Any]:
    made, row = mixtures[index], mixtures.table.row(index, named=True)
    rate_hz, name = made.recipe.rate_hz, row["mixture"]
    whole = [for_speakers(audio, made.recipe.layout.name) for audio in (made.mixture, *made.stems)]
    shown = busiest_stretch(whole[1:], rate_hz)
    mixture, *stems = (audio[shown] for audio in whole)
    from_s, to_s = shown.start / rate_hz, shown.stop / rate_hz
    # One gain for all, so that the stems are played at their levels in the mixture.
    gain = listening_gain(mixture, rate_hz, stems)
    return row | {
        "when": stretch_text(from_s, to_s) if len(mixture) < len(whole[0]) else "",
        "player": Player.of(mixture, rate_hz, f"Mixture {name}", gain),
        "lines": _level_lines(stems),
        "parts": [
            {
                "player": Player.of(stem, rate_hz, f"Stem of {name}: {row['clip_ids'][number]}", gain),
                "events": [event for event in made.events if event.stem == number],
                "place": _place(row, number),
            }
            for number, stem in enumerate(stems)
        ],
    }


def _level_lines(stems: list[np.ndarray]) -> list[str]:
    """For each stem, its level along time against the loudest moment of any."""
    block = -(-len(stems[0]) // PLOT_POINTS) * stems[0][0].size  # a block holds all channels
    powers = np.array([levels.block_powers(stem.ravel(), block) for stem in stems]) + 1e-20
    depths = np.minimum(1, -10 * np.log10(powers / powers.max()) / PLOT_RANGE_DB)
    across = (np.arange(depths.shape[1]) + 0.5) / depths.shape[1]
    return [plot_line(across, depth) for depth in depths]


def _place(row: dict[str, Any], stem: int) -> str:
    """Where a stem starts. Mono sets, diffuse backgrounds and measured rooms have no directions."""
    if "azimuth_deg" not in row or row["azimuth_deg"][stem] is None:
        return ""
    place = "azimuth {:.0f}°, elevation {:.0f}°, {:.1f} m".format(
        *(row[name][stem] for name in ("azimuth_deg", "elevation_deg", "distance_m"))
    )
    moves = any(row[name][stem] for name in POSITION_COLUMNS if name.endswith("_per_s"))
    return f"moves from {place}" if moves else place
