"""Samplers for users who choose the clips themselves: by a function, or as a list of recipes."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from solomix.errors import SolomixError
from solomix.mixing.recipe import Recipe, Stem
from solomix.mixing.staging import Stage

if TYPE_CHECKING:
    from solomix.mixing.mixer import Mixer

# A whole recipe, its JSON, or stems that take the mixer's length, measure, channels and room.
RecipeLike = Recipe | str | Sequence[Stem]
SamplerFunction = Callable[["Mixer", np.random.Generator], RecipeLike]


class OwnSampler:
    def __init__(self, mixer: "Mixer", stage: Stage, given: SamplerFunction | Sequence[RecipeLike]) -> None:
        self.mixer, self.stage, self.given = mixer, stage, given
        if callable(given):
            self.epoch_length = len(mixer.corpus.pool.rows["base"])
            self.max_stems = mixer.options.most_events + bool(mixer.background)
            self(0, 0)
        elif not given:
            raise SolomixError("The list of recipes is empty. Give at least one.")
        else:
            self.epoch_length = len(given)
            self.max_stems = max(len(self(0, index).stems) for index in range(len(given)))

    def __call__(self, epoch: int, index: int) -> Recipe:
        scene = self.mixer.options
        rng = np.random.default_rng([scene.seed, epoch, index])
        made = self.given(self.mixer, rng) if callable(self.given) else self.given[index % len(self.given)]
        if not isinstance(made, Recipe | str):
            if not (isinstance(made, Sequence) and made and all(isinstance(stem, Stem) for stem in made)):
                raise SolomixError(
                    f"Mixture {index} is {made!r:.60}. Give a Recipe, or a list of stems from mixer.stem()."
                )
            stems: list[Any] = list(made)
            made = self.stage.recipe(stems, scene.num_samples, stems[0].caption, False, rng.random())
        recipe = self.mixer.checked(made)
        if (recipe.rate_hz, recipe.layout.num_channels) != (scene.rate_hz, self.stage.layout.num_channels):
            raise SolomixError(
                f"Recipe {index} is for {recipe.layout.name} at {recipe.rate_hz} Hz. Give the mixer that "
                "rate_hz and those channels."
            )
        return recipe._replace(targets=self.stage.extras[0])
