"""A mixture, described exactly: which samples of which clips, where, and how loud."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeVar

from solomix.audio.codec import Codec
from solomix.audio.effects import BandLimit, Effect, Equaliser, Fade, Loop, Speed
from solomix.audio.rooms import Air, MeasuredRoom, Room
from solomix.audio.shift import Shift
from solomix.audio.space.layouts import MONO, Ambisonics, Array, Head, Layout, Measured, Mono, Sofa, Stereo
from solomix.audio.space.position import Position
from solomix.audio.space.shoebox import Shoebox
from solomix.errors import SolomixError
from solomix.mixing.transform import Transform

RECIPE_VERSION = 2
BACKGROUND = "background"
MAX_PAUSE_S = 1.0
BUILT_IN_EFFECTS: dict[str, type] = {
    kind.__name__: kind
    for kind in (Speed, Shift, Equaliser, BandLimit, Codec, Fade, Loop, Air, Room, MeasuredRoom, Transform)
}
USER_EFFECTS: dict[str, type] = {}
LAYOUTS = {kind.__name__: kind for kind in (Mono, Stereo, Ambisonics, Array, Head, Sofa, Measured)}

# What a level is measured on: where the stem sounds, the whole window, or loudness by ITU-R BS.1770.
Measure = Literal["active", "window", "lufs"]
# A stem with its direct sound alone, or with its early echoes too.
Target = Literal["dry", "early"]
EffectClass = TypeVar("EffectClass", bound=type)


def register_effect(kind: EffectClass) -> EffectClass:
    """Decorate a subclass of `Effect`, so that scenes and recipes can name it.

    Its annotated attributes are its parameters, which recipes store as JSON.
    """
    if not (isinstance(kind, type) and issubclass(kind, Effect)):
        raise SolomixError(
            f"{kind!r} is no subclass of solomix.Effect. Derive it from that, with an apply()."
        )
    if kind.__name__ in BUILT_IN_EFFECTS:
        raise SolomixError(f"solomix has an effect named {kind.__name__}. Give yours another name.")
    if "__dataclass_fields__" not in vars(kind):
        dataclasses.dataclass(frozen=True)(kind)
    USER_EFFECTS[kind.__name__] = kind
    return kind


class Stem(NamedTuple):
    clip_id: str
    start_sample: int  # in the clip
    num_samples: int
    onset_sample: int  # in the mixture; whatever runs past its end is cut
    level_db: float = 0.0  # relative to the base, after the effects
    effects: tuple[Effect, ...] = ()
    caption: str | None = None
    distance: str | None = None  # the judge's "far", "same" or "close", or else "background"
    label: str | None = None
    fingerprint: str | None = None  # of the clip, so that other audio under its name is refused
    position: Position | None = None  # without one, the sound comes from all around

    @property
    def sounding_samples(self) -> int:
        """How long the excerpt lasts after its effects, without any reverberation."""
        length = self.num_samples
        for effect in self.effects:
            length = effect.length_after(length)
        return length


class Recipe(NamedTuple):
    stems: tuple[Stem, ...]  # the base first, and any background last
    num_samples: int
    rate_hz: int
    measure: Measure = "active"
    base_dbfs: float = -26.0  # everything is turned down further if it would clip
    query: str | None = None
    query_is_absent: bool = False
    layout: Layout = MONO
    room: Shoebox | None = None
    targets: tuple[Target, ...] = ()
    max_pause_s: float = MAX_PAUSE_S  # a longer one splits a stem's label into two events
    meter_once: bool = False  # see `render._loudness_meter`

    def to_json(self) -> str:
        stems = [
            stem._asdict()
            | {
                "effects": [_described("effect", each) for each in stem.effects],
                "position": stem.position and stem.position._asdict(),
            }
            for stem in self.stems
        ]
        room = self.room and dataclasses.asdict(self.room)
        nested = {"stems": stems, "layout": _described("layout", self.layout), "room": room}
        return json.dumps({"version": RECIPE_VERSION} | self._asdict() | nested, default=_plain)

    @classmethod
    def from_json(cls, text: str) -> "Recipe":
        try:
            fields = json.loads(text, object_hook=lambda keys: {k: as_tuples(v) for k, v in keys.items()})
            if (version := fields.pop("version")) > RECIPE_VERSION:
                raise SolomixError(f"This recipe has version {version}. Upgrade solomix to read it.")
            layout = fields.pop("layout", {"layout": "Mono"})
            room = fields.pop("room", None)
            fields["stems"] = tuple(map(_stem, fields["stems"]))
            return cls(
                **fields, layout=LAYOUTS[layout.pop("layout")](**layout), room=room and Shoebox(**room)
            )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise SolomixError(
                f"This is not a solomix recipe ({error!r}). "
                "Pass a cell of the 'recipe' column of mixtures.parquet."
            ) from error


@dataclasses.dataclass(frozen=True)
class Unregistered(Effect):
    """Stands for a user's effect that this program lacks, so that the recipe can still be read."""

    name: str
    parameters: Mapping[str, Any]

    def apply(self, audio: Any, rate_hz: int) -> Any:
        raise SolomixError(
            f"The recipe uses the effect {self.name}, which is not registered. Import the module that "
            "defines it with @solomix.register_effect, and read the recipe again."
        )


def as_tuples(value: Any) -> Any:
    """Lists at any depth become tuples, so that a record which holds them is frozen."""
    return tuple(map(as_tuples, value)) if isinstance(value, list | tuple) else value


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise SolomixError(f"A recipe cannot store {value!r:.60}. Give effects numbers, text or lists.")
    return value.tolist()


def _described(key: str, record: Any) -> dict[str, Any]:
    if isinstance(record, Unregistered):
        return {key: record.name, **record.parameters}
    return {key: type(record).__name__} | dataclasses.asdict(record)


def _stem(fields: dict[str, Any]) -> Stem:
    position = fields.pop("position", None)
    effects = tuple(map(_effect, fields.pop("effects")))
    return Stem(**fields, effects=effects, position=position and Position(**position))


def _effect(fields: dict[str, Any]) -> Effect:
    kind = BUILT_IN_EFFECTS.get(name := fields.pop("effect")) or USER_EFFECTS.get(name)
    return kind(**fields) if kind else Unregistered(name, fields)
