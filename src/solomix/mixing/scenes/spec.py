"""What a scene may say. docs/scenes.md explains it."""

import dataclasses
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from solomix.audio.effects import Effect
from solomix.messages import did_you_mean
from solomix.mixing.options import MAX_SOURCES, Located, MixOptions
from solomix.mixing.recipe import MAX_PAUSE_S, USER_EFFECTS, Target
from solomix.mixing.scenes.distributions import FORMS, Distribution, drawn, parsed
from solomix.tables.config_file import Flag, Listed, Number, Settings, Text, Whole, setting

SHORTEST_EVENT_S = 0.1  # every event starts at least this long before the end
MAX_CHANNELS = 64
LAYOUT_NAMES = ("mono", "stereo", "binaural", "foa", "measured")

Seconds = Annotated[Distribution, *drawn(0, 600)]
Hertz = Annotated[Distribution, *drawn(10, 96_000)]
Metres = Annotated[Distribution, *drawn(2, 100)]
Degrees = Annotated[Distribution, *drawn(-360, 360)]
Paths = Annotated[
    list[Located], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]
Coordinate = Annotated[Number, Field(ge=-10, le=10)]
Microphones = Annotated[
    list[tuple[Coordinate, Coordinate, Coordinate]], Field(min_length=1, max_length=MAX_CHANNELS)
]
Channels = Annotated[
    Literal["mono", "stereo", "binaural", "foa", "measured"] | Microphones | Located,
    f"one of {', '.join(LAYOUT_NAMES)}, a file, or up to {MAX_CHANNELS} microphones as [x, y, z] within 10 m",
]


def _as_table(effect: Any) -> Any:
    if isinstance(effect, Effect) and dataclasses.is_dataclass(effect):
        constants = {name: ["const", value] for name, value in dataclasses.asdict(effect).items()}
        return {"effect": type(effect).__name__, **constants}
    return effect


class Sounds(Settings):
    """What a group of events and the background share: which clips, and their effects."""

    source: Paths = setting([], "Sources of its own, in place of the mixer's.")
    labels: Listed[Text] = setting([], "Take only clips with one of these labels.")
    where: Text | None = setting(None, "Take only the rows of the clip table that meet this SQL condition.")
    balance: Literal["clip", "class"] = setting("clip", "Whether each clip or each class is equally likely.")
    source_time_s: Annotated[Distribution, *drawn(0, 86_400)] | None = setting(
        None, "Where the excerpt starts in its clip. Without it, any audible stretch is taken."
    )
    pitch_semitones: Annotated[Distribution, *drawn(-24, 24)] | None = setting(
        None, "How far the pitch is raised. The length stays."
    )
    stretch: Annotated[Distribution, *drawn(0.25, 4)] | None = setting(
        None, "How many times as long the sound becomes. The pitch stays."
    )
    equaliser_db: Annotated[Distribution, *drawn(-40, 40)] | None = setting(
        None, "The gain at each of six frequencies, from 60 Hz to half the rate, each drawn on its own."
    )
    highpass_hz: Hertz | None = setting(None, "Remove what lies below this frequency.")
    lowpass_hz: Hertz | None = setting(None, "Remove what lies above this frequency.")
    codec: Listed[Literal["mp3", "opus", "aac", "none"]] = setting([], "Pass it through one of these codecs.")
    codec_kbps: Annotated[Distribution, *drawn(8, 256)] = setting(32, "The codec's bit rate.")
    fade_s: Seconds | None = setting(None, "The length of the fade at each end.")
    effects: list[Annotated[dict[str, Any], BeforeValidator(_as_table), "a table"]] = setting(
        [], "Registered effects: each has the name as `effect`, its parameters, and optionally a `chance`."
    )

    @model_validator(mode="after")
    def _check_effects(self) -> Self:
        if self.highpass_hz and self.lowpass_hz and self.highpass_hz.high >= self.lowpass_hz.low:
            raise ValueError("highpass_hz can reach lowpass_hz, which would leave no sound. Move them apart.")
        for table in self.effects:
            _check_user_effect(table)
        return self


def _check_user_effect(table: dict[str, Any]) -> None:
    if (name := str(table.get("effect"))) not in USER_EFFECTS:
        raise ValueError(
            f"effects names {name!r}, which is not registered. Define it with @solomix.register_effect "
            f"first. Built-in effects have keys of their own.{did_you_mean(name, USER_EFFECTS)}"
        )
    parameters = {key: value for key, value in table.items() if key not in ("effect", "chance")}
    try:
        USER_EFFECTS[name](**{key: parsed(value).draw(lambda: 0.5) for key, value in parameters.items()})
    except (TypeError, ValueError) as error:
        cause = error if str(error) else f"a distribution is one of {FORMS}"
        raise ValueError(f"effects gives {name} wrong parameters: {cause}.") from None
    if not isinstance(chance := table.get("chance", 1), int | float) or not 0 <= chance <= 1:
        raise ValueError(f"effects gives {name} the chance {chance!r}. Give a number from 0 to 1.")


class Group(Sounds):
    """Events that are drawn alike."""

    count: Annotated[Distribution, *drawn(0, MAX_SOURCES, is_whole=True)] = setting(1, "How many events.")
    onset_s: Annotated[Distribution | str, *drawn(0, 600, "inside", "anywhere", "overlap")] = setting(
        "inside", "When an event starts: so that it ends in time, at any time, or so that it meets the base."
    )
    keep_whole: Flag = setting(False, "Whether an event that would run past the end starts earlier instead.")
    duration_s: Annotated[Distribution, *drawn(0.02, 600)] | None = setting(
        None, "The most that is taken of a clip, before any stretch."
    )
    level_db: Annotated[Distribution | str, *drawn(-80, 80, "judge")] = setting(
        "judge", "The level against `base_dbfs`, or the judge's level against the first event."
    )
    azimuth_deg: Degrees = setting([-180, 180], "The direction, anticlockwise from the front.")
    elevation_deg: Annotated[Distribution, *drawn(-90, 90)] = setting(
        [-20, 20], "The angle above the listener."
    )
    distance_m: Annotated[Distribution | str, *drawn(0.1, 100, "level")] = setting(
        "level", "The distance. By level, each 6 dB below the first event doubles it."
    )
    azimuth_deg_per_s: Degrees = setting(0, "How fast the azimuth changes.")
    elevation_deg_per_s: Degrees = setting(0, "How fast the elevation changes.")
    distance_m_per_s: Annotated[Distribution, *drawn(-30, 30)] = setting(0, "How fast the distance grows.")
    moving_share: Number = setting(1.0, "The share of the events that move at those speeds.", 0, 1)


class Background(Sounds):
    """One sound that lasts the whole mixture."""

    level_db: Annotated[Distribution, *drawn(-80, 80)] | None = setting(
        None, "The level against `base_dbfs`. Without it, `background_db` holds."
    )
    otherwise: Literal["error", "none", "sources"] = setting(
        "error", "With no source of backgrounds: stop, do without one, or draw it from the mixer's sources."
    )


class Room(Settings):
    """A size that is not given is drawn, and grows to hold the sources."""

    rt60_s: Annotated[Distribution, *drawn(0.1, 10)] = setting(
        ["log_uniform", 0.2, 0.9], "The time in which the reverberation falls by 60 dB."
    )
    length_m: Metres | None = setting(None, "From back to front.")
    width_m: Metres | None = setting(None, "From right to left.")
    height_m: Metres | None = setting(None, "From floor to ceiling.")


class Scene(MixOptions):
    """With neither `events` nor `background`, it is the default scene."""

    name: Text | None = setting(None, "What reports call the scene.")
    channels: Channels | None = setting(None, "The channels to render to. The default is mono.")
    targets: Listed[Target] = setting([], "Versions of each stem to make beside the reverberant one.")
    max_pause_s: Number = setting(MAX_PAUSE_S, "The longest pause within one labelled event.", 0, 600)
    max_overlap: Whole | None = setting(None, "The most events that may sound at once.", 1, MAX_SOURCES)
    ends_with: Literal["shortest", "longest"] | None = setting(
        None, "End a mixture with this event, if that is before `seconds`."
    )
    allow_same_recording: Flag = setting(False, "Whether a recording may return once no other is left.")
    different_speakers: Flag = setting(False, "Whether the events of a mixture must differ in speaker.")
    events: list[Group] = setting([], "The groups of events, in the order of the stems.")
    background: Background | None = setting(None, "The background, which is the last stem.")
    room: Room | None = setting(None, "A simulated room.")

    @property
    def is_default(self) -> bool:
        return not (self.events or self.background)

    @property
    def most_events(self) -> int:
        return self.num_sources[1] if self.is_default else int(sum(each.count.high for each in self.events))

    @property
    def uses_judge(self) -> bool:
        """The first event is what the others are judged against, so it needs no judge itself."""
        judged = [
            at or group.count.high > 1 for at, group in enumerate(self.events) if group.level_db == "judge"
        ]
        return self.strategy != "random" and (self.most_events > 1 if self.is_default else any(judged))

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for key in ("max_overlap", "ends_with", "allow_same_recording"):
            if getattr(self, key) and not self.events:
                raise ValueError(f"{key} applies to groups of events, and there is none. Add an [[events]].")
        if self.events and not self.background and not any(group.count.low for group in self.events):
            raise ValueError("Each count can be 0, which leaves no sound. Raise one, or add a [background].")
        if self.most_events > MAX_SOURCES:
            raise ValueError(
                f"count can add up to {self.most_events}, over the limit of {MAX_SOURCES}. Lower one."
            )
        if self.room and self.impulse_responses:
            raise ValueError("room and impulse_responses each give the room. Leave one out.")
        for number, group in enumerate(self.events, 1):
            self._check_times(f"events[{number}]", group)
        for key, sounds in self.named_groups().items():
            if sounds.highpass_hz and sounds.highpass_hz.high >= self.rate_hz / 2:
                raise ValueError(
                    f"{key}.highpass_hz can reach half of rate_hz, which leaves no sound. Lower it."
                )
        return self

    def _check_times(self, key: str, group: Group) -> None:
        onset = group.onset_s
        if isinstance(onset, Distribution) and (
            onset.low > self.seconds - SHORTEST_EVENT_S + 1e-9
            or (onset.values[0] if onset.kind == "normal" else onset.high) > self.seconds
        ):
            raise ValueError(
                f"{key}.onset_s reaches the end, at {self.seconds:g} s. Lower it, or raise seconds."
            )
        if group.duration_s and group.duration_s.low > self.seconds:
            raise ValueError(
                f"{key}.duration_s is over the mixture's {self.seconds:g} s. Lower it, or raise seconds."
            )
        if onset == "overlap" and self.max_overlap == 1 and self.most_events > 1:
            raise ValueError(f'{key}.onset_s is "overlap", which max_overlap = 1 forbids. Change one.')

    def named_groups(self) -> dict[str, Sounds]:
        """By the keys that messages use."""
        groups: dict[str, Sounds] = {f"events[{at}]": group for at, group in enumerate(self.events, 1)}
        return groups | ({"background": self.background} if self.background else {})
