"""A mixture, described exactly: which samples of which clips, where, and how loud."""

import dataclasses
import json
from typing import Any, Literal, NamedTuple

from solomix.audio.effects import Effect, Equaliser, Fade, Loop, Speed
from solomix.audio.rooms import Air, MeasuredRoom, Room
from solomix.errors import SolomixError

RECIPE_VERSION = 1
EFFECTS: dict[str, type] = {
    kind.__name__: kind for kind in (Speed, Equaliser, Fade, Loop, Air, Room, MeasuredRoom)
}

# What a level is measured on: where the stem sounds, the whole window, or loudness by ITU-R BS.1770.
Measure = Literal["active", "window", "lufs"]


class Stem(NamedTuple):
    clip_id: str
    start_sample: int  # in the clip
    num_samples: int
    onset_sample: int  # in the mixture; whatever runs past its end is cut
    level_db: float = 0.0  # relative to the base, after the effects
    effects: tuple[Effect, ...] = ()
    caption: str | None = None
    distance: str | None = None  # "far", "same", "close" or "background", if that set the level


class Recipe(NamedTuple):
    stems: tuple[Stem, ...]  # the base first
    num_samples: int
    rate_hz: int
    measure: Measure = "active"
    base_dbfs: float = -26.0  # everything is turned down further if it would clip
    query: str | None = None
    query_is_absent: bool = False

    def to_json(self) -> str:
        stems = [
            stem._asdict() | {"effects": [_described(each) for each in stem.effects]} for stem in self.stems
        ]
        return json.dumps({"version": RECIPE_VERSION} | self._asdict() | {"stems": stems})

    @classmethod
    def from_json(cls, text: str) -> "Recipe":
        try:
            fields = json.loads(text)
            if (version := fields.pop("version")) > RECIPE_VERSION:
                raise SolomixError(f"This recipe has version {version}. Upgrade solomix to read it.")
            stems = [stem | {"effects": tuple(map(_effect, stem["effects"]))} for stem in fields["stems"]]
            return cls(**fields | {"stems": tuple(Stem(**stem) for stem in stems)})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise SolomixError(
                f"This is not a solomix recipe ({error!r}). "
                "Pass a cell of the 'recipe' column of mixtures.parquet."
            ) from error


def _described(effect: Any) -> dict[str, Any]:
    return {"effect": type(effect).__name__} | dataclasses.asdict(effect)


def _effect(fields: dict[str, Any]) -> Effect:
    kind = EFFECTS[fields.pop("effect")]
    return kind(
        **{name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
    )
