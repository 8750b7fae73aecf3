"""A table of scores, with its means and their intervals."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from solomix.evaluation.intervals import mean_interval
from solomix.evaluation.scoring import SCORE_SCHEMA, SCORES
from solomix.io.folders import full_path
from solomix.messages import counted, noun

# Mixtures that share a recording, as the base or as the other sound, are not independent.
RECORDINGS = ("recording", "other_recording")
LEVEL_EDGES_DB = (-7.5, -2.5, 2.5, 7.5)
LEVEL_NAMES = ("under -7.5 dB", "-7.5 to -2.5 dB", "-2.5 to +2.5 dB", "+2.5 to +7.5 dB", "over +7.5 dB")
IS_MIXED = pl.col("si_sdr_i").is_not_null()
MEANS = {"count": pl.Int64, "mean": pl.Float64, "low": pl.Float64, "high": pl.Float64}


@dataclass(frozen=True, repr=False)
class Scores:
    path: Path
    table: pl.DataFrame
    settings: dict[str, Any]

    @classmethod
    def open(cls, path: str | Path) -> "Scores":
        path = full_path(path)
        table = pl.concat([pl.DataFrame(schema=SCORE_SCHEMA), SCORES.read(path)], how="diagonal")
        settings = SCORES.settings(path)
        if "heard_mixtures" in settings:  # its name in release 0.1
            settings["leaked_mixtures"] = settings.pop("heard_mixtures")
        return cls(path, table, settings)

    def __repr__(self) -> str:
        return f"Scores({str(self.path)!r}, {counted(self.table.height, 'mixture')})"

    @property
    def report(self) -> Path:
        return self.path.with_suffix(".html")

    @cached_property
    def summary(self) -> pl.DataFrame:
        """A row for each metric that applies: `count`, and the `mean` in dB with its 95% interval."""
        mixed, lone = self.table.filter(IS_MIXED), self.table.filter(num_stems=1)
        pairs = mixed.drop_nulls("matched_si_sdr_i").explode("matched_si_sdr_i", "matched_is_active")
        measures = {
            "SI-SDRi": (mixed, "si_sdr_i"),
            "SI-SDR": (mixed, "si_sdr"),
            "SDRi": (mixed, "sdr_i"),
            "SDR": (mixed, "sdr"),
            "MSi, every source": (pairs, "matched_si_sdr_i"),
            "MSi, as in FUSS": (pairs.filter("matched_is_active"), "matched_si_sdr_i"),
            "1S, every source": (lone, "si_sdr"),
            "1S, as in FUSS": (lone.filter(pl.col("matched_is_active").list.first()), "si_sdr"),
            "Output for absent queries": (self.table, "leak_db"),
            "STOI, from 0 to 1": (self.table, "stoi"),
            "PESQ, from 1 to 4.6": (self.table, "pesq"),
        }
        scored = ((name, rows.drop_nulls(column), column) for name, (rows, column) in measures.items())
        rows = [(name, *_mean(rows, column)) for name, rows, column in scored if rows.height]
        return pl.DataFrame(rows, {"metric": pl.String} | MEANS, orient="row")

    @cached_property
    def by_class(self) -> pl.DataFrame:
        """SI-SDRi by the base's label, best first."""
        return self._by(pl.col("label")).sort("mean", descending=True, maintain_order=True)

    @cached_property
    def by_level(self) -> pl.DataFrame:
        """SI-SDRi by the level of the loudest other sound against the base."""
        edges_passed = pl.sum_horizontal(pl.col("level_db") > edge for edge in LEVEL_EDGES_DB)
        table = self._by(edges_passed.alias("level"))
        return table.with_columns(
            pl.Series("level", [LEVEL_NAMES[each] for each in table["level"]], pl.String)
        )

    @cached_property
    def by_stems(self) -> pl.DataFrame:
        return self._by(pl.col("num_stems"))

    @property
    def separation_shares(self) -> dict[str, float]:
        """FUSS's shares of mixtures with fewer active outputs than sources, as many, and more.

        A background may have an output or not.
        """
        rows = self.table.drop_nulls("active_outputs")
        under = (rows["active_outputs"] < rows["matched_is_active"].list.len()).to_numpy()
        over = (rows["active_outputs"] > rows["num_stems"]).to_numpy()
        cases = {"under": under, "equal": ~under & ~over, "over": over}
        return {name: float(flags.mean()) for name, flags in cases.items() if len(flags)}

    @property
    def notes(self) -> list[str]:
        """What a reader must know to understand the means."""
        notes = []
        if leaked := self.settings.get("leaked_mixtures"):
            notes.append(
                f"These scores may be too high: {leaked:,} of the {counted(self.table.height, 'mixture')} "
                f"{noun(leaked, 'holds', 'hold')} a recording that the model trained on. Mix a held-out "
                "split instead, such as one from `solomix split`."
            )
        if unchecked := self.settings.get("unchecked_mixtures"):
            notes.append(
                f"It is unknown whether the model trained on the clips of {counted(unchecked, 'mixture')}: "
                "they name no recording, and the files that they were cut from have moved or cannot be "
                "compared. Check the two corpora with `solomix overlap`."
            )
        if (delays_ms := self.table["delay_ms"].filter(self.table["delay_ms"] != 0)).len():
            usual_ms = delays_ms.sort()[len(delays_ms) // 2]
            notes.append(
                f"The output is out of step with {counted(len(delays_ms), 'mixture')}, usually "
                f"{abs(usual_ms):.3g} ms {'late' if usual_ms > 0 else 'early'}, which lowers its scores. "
                "Take out the system's delay, which the column delay_ms gives, and score it again."
            )
        for name in self.settings.get("speech", ()):
            if unmeasured := self.table.drop_nulls("si_sdr")[name].null_count():
                notes.append(
                    f"{name.upper()} leaves out {counted(unmeasured, 'mixture')} with little speech."
                )
        if shares := self.separation_shares:
            notes += [
                "The outputs are scored on their best assignment to the stems. That uses the answer, so "
                "these scores cannot be compared with those of a system that is given a query.",
                "Active outputs are fewer than the sources in {under:.0%} of mixtures, as many in "
                "{equal:.0%} and more in {over:.0%}.".format(**shares),
            ]
        if silent := self.table["is_silent"].sum():
            notes.append(f"The output is silent for {silent:,} of the mixtures. Each of those scores -80 dB.")
        return notes

    def _by(self, key: pl.Expr) -> pl.DataFrame:
        name = key.meta.output_name()
        mixed = self.table.filter(IS_MIXED).with_columns(key).sort(name, nulls_last=True, maintain_order=True)
        rows = [(part[name][0], *_mean(part, "si_sdr_i")) for part in mixed.partition_by(name)]
        return pl.DataFrame(rows, {name: mixed.schema[name]} | MEANS, orient="row")


def interval_text(mean: float, low: float, high: float, sign: str = "") -> str:
    """Such as "4.21 [3.90, 4.55]". Too few recordings or seeds give no interval."""
    ends = f"{low:{sign}.2f}, {high:{sign}.2f}" if math.isfinite(low) else "no interval"
    return f"{mean:{sign}.2f} [{ends}]"


def _mean(rows: pl.DataFrame, column: str) -> tuple[int, float, float, float]:
    return rows.height, *mean_interval(rows[column], *rows.select(RECORDINGS))
