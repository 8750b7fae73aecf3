"""A mixture set on disk: its table, and its mixtures by number."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from solomix.audio.decode import read_audio
from solomix.audio.space.position import Position
from solomix.corpus.table import MIXTURES, MIXTURES_FILE
from solomix.errors import SolomixError
from solomix.io.folders import full_path
from solomix.messages import counted
from solomix.mixing.events import Event, bridged
from solomix.mixing.mixture import STEM_FILES, Mixture
from solomix.mixing.recipe import BACKGROUND, MAX_PAUSE_S, Recipe
from solomix.mixing.render import audio_shape

# Columns of the clip table that each mixture repeats for its stems, so that a set stands on its own.
PROVENANCE = {
    "clip_id": "clip_ids",
    "label": "labels",
    "recording": "recordings",
    "licence": "licences",
    "credit": "credits",
}
POSITION_COLUMNS = Position._fields
TEXTS, NUMBERS = pl.List(pl.String), pl.List(pl.Float64)
EVENTS = pl.List(
    pl.Struct({"stem": pl.Int64, "label": pl.String, "onset_s": pl.Float64, "offset_s": pl.Float64})
)


def mixture_schema(has_positions: bool, targets: Sequence[str]) -> pl.Schema:
    columns = {
        "index": pl.Int64(),
        "mixture": pl.String(),
        "stems": TEXTS,
        "level_db": NUMBERS,
        "captions": TEXTS,
        "distances": TEXTS,
        "activity_s": pl.List(pl.List(NUMBERS)),
        "query": pl.String(),
        "query_is_absent": pl.Boolean(),
        "gains": NUMBERS,
        "recipe": pl.String(),
        **dict.fromkeys(PROVENANCE.values(), TEXTS),
        "events": EVENTS,
        "duration_s": pl.Float64(),
        **dict.fromkeys((*POSITION_COLUMNS, "onset_s") if has_positions else (), NUMBERS),
        **{f"{name}_stems": TEXTS for name in targets},
    }
    return pl.Schema(columns)


def upgraded(table: pl.DataFrame, settings: dict[str, Any]) -> pl.DataFrame:
    """Rows of version 1 get their events, from the activity of their stems, and their duration."""
    if "events" in table.columns and not table["events"].has_nulls():
        return table
    events = [
        [
            event._asdict()
            for stem, (label, distance, spans_s) in enumerate(zip(*row, strict=True))
            if distance != BACKGROUND
            for event in bridged(stem, label, spans_s, MAX_PAUSE_S)
        ]
        for row in table.select("labels", "distances", "activity_s").iter_rows()
    ]
    duration_s = round(settings["seconds"] * settings["rate_hz"]) / settings["rate_hz"]
    return table.with_columns(
        events=pl.coalesce("^events$", pl.Series(events, dtype=EVENTS)),
        duration_s=pl.coalesce("^duration_s$", pl.lit(duration_s)),
    )


@dataclass(frozen=True, repr=False)
class MixtureSet:
    """`mixtures[i]` reads the i-th mixture and its stems from their files."""

    folder: Path
    table: pl.DataFrame
    settings: dict[str, Any]

    @classmethod
    def open(cls, folder: str | Path) -> "MixtureSet":
        path = full_path(folder) / MIXTURES_FILE
        settings = {"layout": "mono", "num_channels": 1} | MIXTURES.settings(path)
        return cls(path.parent, upgraded(MIXTURES.read(path), settings), settings)

    def __len__(self) -> int:
        return self.table.height

    def __getitem__(self, index: int) -> Mixture:
        if not -len(self) <= (index := operator.index(index)) < len(self):
            raise IndexError(f"There is no mixture {index} among {len(self)}.")
        row = self.table.row(index, named=True)
        recipe = Recipe.from_json(row["recipe"])
        stems = zip(recipe.stems, row["labels"], strict=True)
        recipe = recipe._replace(stems=tuple(stem._replace(label=label) for stem, label in stems))
        wet, dry, early = (
            np.stack([self._read(name, recipe) for name in row[column]]) if column in row else None
            for column in STEM_FILES
        )
        assert wet is not None
        events = [Event(**event) for event in row["events"]]
        return Mixture(
            self._read(row["mixture"], recipe), wet, tuple(row["gains"]), recipe, events.copy, dry, early
        )

    def __iter__(self) -> Iterator[Mixture]:
        return map(self.__getitem__, range(len(self)))

    def _read(self, name: str, recipe: Recipe) -> np.ndarray:
        audio = read_audio(self.folder / name, recipe.rate_hz, keep_channels=recipe.layout.num_channels > 1)
        if audio.shape != audio_shape(recipe):
            raise SolomixError(f"{self.folder / name} is cut short or changed. Delete it, and run mix again.")
        return audio

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"MixtureSet({str(self.folder)!r}, {counted(self.table.height, 'mixture')})"

    def _repr_html_(self) -> str:
        from solomix.mixing.notebook import set_html

        return set_html(self)
