"""The scores of several arms and seeds on the same mixtures: their means, and their paired differences."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from solomix.errors import SolomixError
from solomix.evaluation.intervals import MIN_CLUSTERS, bootstrap
from solomix.evaluation.scores import IS_MIXED, RECORDINGS, interval_text
from solomix.io.atomic import write_text
from solomix.io.folders import full_path
from solomix.messages import counted
from solomix.tables.user_tables import write_user_csv
from solomix.tables.versioned import TableFormat

COMPARISON_FILE = "comparison.parquet"
COMPARISON = TableFormat("comparison", 1)


class Levels(NamedTuple):
    title: str
    mix_options: dict[str, Any]


# With one seed, these use the same clips at the same times, and differ in their levels alone.
TEST_LEVELS = {
    "equal": Levels("0 dB", {"strategy": "random", "gamma_db": 0}),
    "uniform": Levels("Uniform levels", {"strategy": "random"}),
    "judge": Levels("The judge's levels", {"strategy": "distance"}),
}


@dataclass(frozen=True, repr=False)
class Comparison:
    folder: Path
    table: pl.DataFrame  # a row for each `arm`, `seed`, `levels` and `mixture`
    settings: dict[str, Any]

    @classmethod
    def open(cls, folder: str | Path) -> "Comparison":
        path = full_path(folder) / COMPARISON_FILE
        if not (settings := COMPARISON.settings(path)):
            raise SolomixError(f"The comparison in {path.parent} is not finished. Run its command again.")
        return cls(path.parent, COMPARISON.read(path), settings)

    def __repr__(self) -> str:
        return f"Comparison({str(self.folder)!r}, {len(self.settings['arms'])} arms)"

    @cached_property
    def means(self) -> pl.DataFrame:
        """Each arm's SI-SDRi at each kind of level, with its 95% interval and each seed's own mean."""
        return pl.from_dicts(
            {"arm": arm, "levels": levels, "si_sdr": rows["si_sdr"].mean()} | _over_seeds(rows, "si_sdr_i")
            for arm in self.settings["arms"]
            for levels in self.settings["levels"]
            for rows in [self._rows(arm, levels)]
        ).drop("p_value")

    @cached_property
    def differences(self) -> pl.DataFrame:
        """SI-SDRi of `arm` minus that of `against`, paired by seed and mixture."""
        rows = []
        for arm, against in self.settings["pairs"]:
            for levels in self.settings["levels"]:
                paired = self._rows(arm, levels).join(
                    self._rows(against, levels), ["seed", "mixture"], maintain_order="left"
                )
                paired = paired.with_columns(gain=pl.col("si_sdr_i") - pl.col("si_sdr_i_right"))
                names = {"arm": arm, "against": against, "levels": levels}
                rows.append(names | _over_seeds(paired, "gain"))
        return pl.from_dicts(rows)

    @property
    def notes(self) -> list[str]:
        settings, differences = self.settings, self.differences
        clear = differences.filter((pl.col("low") > 0) | (pl.col("high") < 0)).height
        notes = [
            f"Each arm trained for {counted(settings['steps'], 'step')} with "
            f"{counted(len(settings['seeds']), 'seed')}, and was scored on the same "
            f"{counted(settings['count'], 'mixture')} of {settings['test_clips']:,} held-out clips.",
            f"The 95% intervals allow for seeds and for recordings. {clear} of the {differences.height} "
            "differences have an interval that leaves out 0; chance alone does that to up to one in twenty.",
        ]
        if len(settings["seeds"]) < MIN_CLUSTERS:
            notes[1] = (
                f"There are too few seeds to tell an effect from luck: an interval needs {MIN_CLUSTERS}. "
                "Each seed's own figure is given instead. Add seeds."
            )
        if "judge" in settings["levels"]:
            notes.append(
                "The judge's levels favour `distance` arms by construction: they trained on such levels."
            )
        if settings["assigned_arms"]:
            notes.append(
                f"The outputs of {', '.join(settings['assigned_arms'])} are scored on their best assignment "
                "to the stems. That uses the answer, so do not compare them with arms that take a query."
            )
        if settings["dropped_clips"]:
            notes.append(
                f"{counted(settings['dropped_clips'], 'more test clip')} shared a recording or a sound "
                "with the training clips. Such clips are left out."
            )
        return notes

    @property
    def markdown(self) -> str:
        differences = self.differences.with_columns(arm=pl.format("{} minus {}", "arm", "against"))
        tables = (
            self._table("SI-SDRi in dB", self.means, ""),
            self._table("Difference in dB", differences, "+"),
        )
        return "\n\n".join([*tables, *self.notes]) + "\n"

    def write(self) -> None:
        COMPARISON.write(self.folder / COMPARISON_FILE, self.table, self.settings)
        write_text(self.folder / "results.md", self.markdown)
        seeds = [f"seed_{seed}" for seed in self.settings["seeds"]]
        for name, table in (("means", self.means), ("differences", self.differences)):
            flat = table.with_columns(pl.col("by_seed").list.to_struct(fields=seeds)).unnest("by_seed")
            write_user_csv(self.folder / f"{name}.csv", flat)

    def _rows(self, arm: str, levels: str) -> pl.DataFrame:
        return self.table.filter(IS_MIXED, arm=arm, levels=levels)

    def _table(self, title: str, table: pl.DataFrame, sign: str) -> str:
        rows = [[title, *(TEST_LEVELS[levels].title for levels in self.settings["levels"])]]
        for part in table.partition_by("arm"):
            cells = (_cell(row, sign) for row in part.to_dicts())
            rows.append([part["arm"][0], *cells])
        first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
        rows.insert(1, ["-" * first, *(":".rjust(width, "-") for width in others)])
        padded = ([name.ljust(first), *map(str.rjust, cells, others)] for name, *cells in rows)
        return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def _cell(row: dict[str, Any], sign: str) -> str:
    if 1 < len(row["by_seed"]) < MIN_CLUSTERS:
        return f"{row['mean']:{sign}.2f} (seeds: {', '.join(f'{each:{sign}.2f}' for each in row['by_seed'])})"
    return interval_text(row["mean"], row["low"], row["high"], sign)


def _over_seeds(rows: pl.DataFrame, column: str) -> dict[str, Any]:
    by_seed = rows.group_by("seed", maintain_order=True).agg(pl.col(column).mean())[column].to_list()
    draws = bootstrap(rows[column], *rows.select("seed", *RECORDINGS))
    p_value = draws.p_value() if len(draws.errors) else None
    return draws.interval()._asdict() | {"by_seed": by_seed, "p_value": p_value}
