"""Render several mixtures straight into the tensors of one batch."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch

from solomix.errors import SolomixError
from solomix.mixing.events import Event, frame_targets
from solomix.mixing.mixer import Mixer
from solomix.mixing.recipe import BACKGROUND, Recipe
from solomix.mixing.render import audio_shape, render

# Calls a function on a batch's rows, in one part or several.
OverRows = Callable[[Callable[[range], None], range], object]


class StaysOnHost:
    def to(self, *_: Any, **__: Any) -> Self:
        """Lightning calls this to move a batch. Without it, it would try to rebuild each record inside."""
        return self


class Recipes(StaysOnHost, list[Recipe]):
    pass


class Events(StaysOnHost, Sequence[list[Event]]):
    """Each row's events, found when they are first read, since most training never reads them."""

    def __init__(self, finders: list[Any]) -> None:
        self._rows = finders

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[each] for each in range(len(self))[row]]
        if callable(self._rows[row]):
            self._rows[row] = self._rows[row]()
        return self._rows[row]

    def __repr__(self) -> str:
        return repr(self[:])


class Batcher:
    def __init__(self, mixer: Mixer, frame_s: float | None, is_padded: bool) -> None:
        """With `is_padded`, all batches have one shape. Otherwise each is as long as its longest mixture."""
        self.mixer, self.frame_s, self.is_padded = mixer, frame_s, is_padded
        self.classes = mixer.classes
        self.class_ids = {label: number for number, label in enumerate(self.classes)}
        if frame_s is not None:
            frame_targets([], self.classes, frame_s, 1)  # checks it

    def batch(
        self, epoch: int, indexes: range, memory: Callable[[int], np.ndarray], over_rows: OverRows
    ) -> dict[str, Any]:
        mixer, count = self.mixer, len(indexes)
        recipes = Recipes(mixer.recipe(index, epoch) for index in indexes)
        most, length = self._sizes(recipes)
        lists = ("stems", *recipes[0].targets)
        # The target has rows of its own only if it can differ from the base.
        has_absent = bool(mixer.options.absent_share) or any(recipe.query_is_absent for recipe in recipes)
        ends = np.cumsum([count, *[count * most] * len(lists), count * has_absent]).tolist()
        shape = ends[-1], *audio_shape(recipes[0])[:-1], length
        audio = memory(math.prod(shape)).reshape(shape)
        level_db, class_ids = np.full((count, most), np.nan, np.float32), np.full((count, most), -1)
        finders: list[Any] = [None] * count

        def fill(rows: range) -> None:
            for row in rows:
                recipe = recipes[row]
                used, own = len(recipe.stems), recipe.num_samples
                parts = [audio[first + row * most :][:most] for first in ends[: len(lists)]]
                out = audio[row, ..., :own], *[part[:used, ..., :own] for part in parts]
                finders[row] = render(recipe, mixer.bank, out, mixer.transform).find_events
                for part in parts:
                    part[used:] = 0
                if own < length:
                    for part in (audio[row], *parts):
                        part[..., own:] = 0
                if has_absent:
                    audio[row - count] = 0 if recipe.query_is_absent else parts[0][0]
                for number, stem in enumerate(recipe.stems):
                    level_db[row, number] = stem.level_db
                    if stem.distance != BACKGROUND:
                        class_ids[row, number] = self.class_ids.get(stem.label or "", -1)

        over_rows(fill, range(count))
        mixtures, *stems, targets = torch.from_numpy(audio).tensor_split(ends[:-1])
        batch: dict[str, Any] = {"mixture": mixtures}
        batch |= {name: rows.unflatten(0, (count, most)) for name, rows in zip(lists, stems, strict=True)}
        batch |= {
            "target": targets if has_absent else batch["stems"][:, 0],
            "query": [recipe.query or "" for recipe in recipes],
            "num_stems": torch.from_numpy(np.array([len(recipe.stems) for recipe in recipes])),
            "num_samples": torch.from_numpy(np.array([recipe.num_samples for recipe in recipes])),
            "level_db": torch.from_numpy(level_db),
            "class_ids": torch.from_numpy(class_ids),
            "labels": [[stem.label for stem in recipe.stems] for recipe in recipes],
            "events": Events(finders),
            "index": torch.arange(indexes.start, indexes.stop),
            "recipe": recipes,
        }
        if mixer.stage.has_positions:
            batch["position"] = _positions(recipes, most)
        if self.frame_s:
            seconds = length / mixer.options.rate_hz
            frames = [
                frame_targets(events, self.classes, self.frame_s, seconds) for events in batch["events"]
            ]
            batch["frames"] = torch.from_numpy(np.stack(frames))
        return batch

    def _sizes(self, recipes: Sequence[Recipe]) -> tuple[int, int]:
        """The batch's stems and samples."""
        most = max(self.mixer.max_stems, *[len(recipe.stems) for recipe in recipes])
        length = max(recipe.num_samples for recipe in recipes)
        if not self.is_padded:
            return most, length
        if most > self.mixer.max_stems or length > self.mixer.options.num_samples:
            raise SolomixError(
                f"A recipe has {most} stems and {length:,} samples, more than the dataset's items hold. "
                "Give the mixer a larger num_sources or seconds."
            )
        return most, self.mixer.options.num_samples


def _positions(recipes: Sequence[Recipe], most: int) -> torch.Tensor:
    positions = np.full((len(recipes), most, 6), np.nan, np.float32)
    for row, recipe in zip(positions, recipes, strict=True):
        for number, stem in enumerate(recipe.stems):
            row[number] = stem.position or np.nan
    return torch.from_numpy(positions)
