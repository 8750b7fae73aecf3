"""A rendered mixture: its audio, and what is known of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from solomix.audio import levels
from solomix.audio.encode import write_wav
from solomix.audio.space.position import Position
from solomix.errors import SolomixError
from solomix.io.atomic import published_together, write_text
from solomix.io.folders import full_path
from solomix.messages import counted
from solomix.mixing.events import Event, frame_targets
from solomix.mixing.recipe import Recipe

# For each list of stems, its column in a set and the word in its files' names.
STEM_FILES = {"stems": "stem", "dry_stems": "dry", "early_stems": "early"}


@dataclass(eq=False, repr=False, slots=True)
class Mixture:
    """All audio is float32. With several channels, an axis for them stands before the samples."""

    mixture: np.ndarray  # (samples,): the sum of the stems
    stems: np.ndarray  # (sources, samples), the base first
    gains: tuple[float, ...]  # what each clip was multiplied by, after its effects
    recipe: Recipe
    find_events: Callable[[], list[Event]]  # called on demand, since most training needs none
    dry: np.ndarray | None = None  # like `stems`, with the direct sound alone
    early: np.ndarray | None = None  # like `stems`, with the echoes of the first 50 ms

    @property
    def captions(self) -> list[str | None]:
        return [stem.caption for stem in self.recipe.stems]

    @property
    def labels(self) -> list[str | None]:
        return [stem.label for stem in self.recipe.stems]

    @property
    def level_db(self) -> list[float]:
        return [stem.level_db for stem in self.recipe.stems]

    @property
    def positions(self) -> list[Position | None]:
        return [stem.position for stem in self.recipe.stems]

    @property
    def query(self) -> str | None:
        return self.recipe.query

    @property
    def target(self) -> np.ndarray:
        """What a separator should return for `query`: the base, or silence if that sound is absent."""
        return np.zeros_like(self.mixture) if self.recipe.query_is_absent else self.stems[0]

    @property
    def duration_s(self) -> float:
        return self.recipe.num_samples / self.recipe.rate_hz

    @property
    def activity_s(self) -> list[np.ndarray]:
        """For each stem, (stretches, 2): when it starts and stops sounding."""
        rate_hz, size = self.recipe.rate_hz, levels.block_samples(self.recipe.rate_hz)
        active = [levels.active_blocks(levels.mean_powers(stem, size)) for stem in self.stems]
        return [np.minimum(levels.runs(flags) * size, self.recipe.num_samples) / rate_hz for flags in active]

    @property
    def events(self) -> list[Event]:
        """The strong labels, stem by stem. The background has none."""
        return self.find_events()

    def frame_targets(self, classes: Sequence[str], frame_s: float) -> np.ndarray:
        """(frames, classes): 1 where a class sounds. `mixer.classes` lists them all."""
        return frame_targets(self.events, classes, frame_s, self.duration_s)

    def files(self, name: str) -> dict[str, dict[str, np.ndarray]]:
        """By a set's column, the WAV files of the mixture called `name`, and the audio of each."""
        files = {"mixture": {f"{name}.wav": self.mixture}}
        for (column, word), stems in zip(STEM_FILES.items(), (self.stems, self.dry, self.early), strict=True):
            if stems is not None:
                files[column] = {f"{name}-{word}{number}.wav": stem for number, stem in enumerate(stems)}
        return files

    def save(self, path: str | Path) -> Path:
        """Write NAME.wav, its stems beside it, and NAME.json, the recipe. A folder gets mixture.wav."""
        path = full_path(path)
        path = path / "mixture.wav" if path.is_dir() or not path.suffix else path
        if path.suffix.lower() != ".wav":
            raise SolomixError(f"{path} is to be a WAV file. End its name with .wav.")
        path, recipe = path.with_suffix(".wav"), path.with_suffix(".json")
        files = {name: audio for each in self.files(path.stem).values() for name, audio in each.items()}
        if taken := [each for each in (*map(path.with_name, files), recipe) if each.exists()]:
            raise SolomixError(f"{taken[0]} already exists. Choose another name, or delete it.")
        with published_together():
            for name, audio in files.items():
                write_wav(path.with_name(name), audio, self.recipe.rate_hz)
            write_text(recipe, self.recipe.to_json())
        return path

    def __repr__(self) -> str:
        channels = counted(self.recipe.layout.num_channels, "channel")
        return f"Mixture({self.duration_s:g} s, {channels}, {self.captions})"

    def _repr_html_(self) -> str:
        from solomix.mixing.notebook import mixture_html

        return mixture_html(self)
