"""Render several mixtures straight into the tensors of one batch."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import torch

from solomix.audio.space.position import Position
from solomix.errors import SolomixError
from solomix.mixing.events import Event, frame_targets
from solomix.mixing.mixer import Mixer
from solomix.mixing.recipe import BACKGROUND, Recipe, Stem
from solomix.mixing.render import audio_shape, render

NOWHERE = (np.nan,) * len(Position._fields)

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
        ends = list(accumulate([count, *[count * most] * len(lists), count * has_absent]))
        shape = ends[-1], *audio_shape(recipes[0])[:-1], length
        audio = memory(math.prod(shape)).reshape(shape)
        blocks = [audio[start:end].reshape(count, most, *shape[1:]) for start, end in pairwise(ends[:-1])]
        finders: list[Any] = [None] * count

        def fill(rows: range) -> None:
            for row in rows:
                recipe, out = recipes[row], [audio[row], *[block[row] for block in blocks]]
                used, own = len(recipe.stems), recipe.num_samples
                if used < most or own < length:
                    out = _narrowed(out, used, own)
                finders[row] = render(recipe, mixer.bank, out, mixer.transform).find_events
                if has_absent:
                    audio[row - count] = 0 if recipe.query_is_absent else blocks[0][row, 0]

        over_rows(fill, range(count))
        batch: dict[str, Any] = {"mixture": torch.from_numpy(audio[:count])}
        batch |= {name: torch.from_numpy(block) for name, block in zip(lists, blocks, strict=True)}
        level_db = [[stem.level_db for stem in recipe.stems] for recipe in recipes]
        class_ids = [[self._class_id(stem) for stem in recipe.stems] for recipe in recipes]
        batch |= {
            "target": torch.from_numpy(audio[-count:] if has_absent else blocks[0][:, 0]),
            "query": [recipe.query or "" for recipe in recipes],
            "num_stems": torch.from_numpy(np.array([len(recipe.stems) for recipe in recipes])),
            "num_samples": torch.from_numpy(np.array([recipe.num_samples for recipe in recipes])),
            "level_db": _padded(level_db, most, np.nan, np.float32),
            "class_ids": _padded(class_ids, most, -1, np.int64),
            "labels": [[stem.label for stem in recipe.stems] for recipe in recipes],
            "events": Events(finders),
            "index": torch.from_numpy(np.array(indexes)),
            "recipe": recipes,
        }
        if mixer.stage.has_positions:
            positions = [[stem.position or NOWHERE for stem in recipe.stems] for recipe in recipes]
            batch["position"] = _padded(positions, most, NOWHERE, np.float32)
        if self.frame_s:
            seconds = length / mixer.options.rate_hz
            frames = [
                frame_targets(events, self.classes, self.frame_s, seconds) for events in batch["events"]
            ]
            batch["frames"] = torch.from_numpy(np.stack(frames))
        return batch

    def _class_id(self, stem: Stem) -> int:
        return -1 if stem.distance == BACKGROUND else self.class_ids.get(stem.label or "", -1)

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


def _narrowed(out: list[np.ndarray], stems: int, samples: int) -> list[np.ndarray]:
    """The parts of a row's mixture and stems that a recipe fills. The rest is cleared."""
    for block in out[1:]:
        block[stems:] = 0
    return [_shortened(out[0], samples), *[_shortened(block[:stems], samples) for block in out[1:]]]


def _shortened(audio: np.ndarray, samples: int) -> np.ndarray:
    audio[..., samples:] = 0
    return audio[..., :samples]


def _padded(rows: list[list[Any]], length: int, padding: Any, dtype: type) -> torch.Tensor:
    return torch.from_numpy(np.array([row + [padding] * (length - len(row)) for row in rows], dtype))
