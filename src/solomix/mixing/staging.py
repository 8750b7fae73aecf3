"""Make a recipe of drawn stems: give each a place, and all of them one room."""

import math
from collections.abc import Sequence
from random import Random

import numpy as np

from solomix.audio.rooms import Air, MeasuredRoom, Room, absorption_db_per_m
from solomix.audio.space.layouts import MONO, Measured
from solomix.audio.space.position import Position
from solomix.audio.space.shoebox import Shoebox
from solomix.errors import SolomixError
from solomix.mixing.channels import Acoustics
from solomix.mixing.pool import Rng
from solomix.mixing.recipe import BACKGROUND, Recipe, Stem
from solomix.mixing.scenes import spec
from solomix.mixing.scenes.distributions import Distribution
from solomix.mixing.transform import Transform

BASE_DISTANCE_M = (1.0, 3.0)
RT60_S = (0.2, 0.9)
VOLUME_M3 = (100.0, 3_000.0)
ROOM_SIZE_M = ((4.0, 15.0), (4.0, 15.0), (2.5, 5.0))
FARTHEST_M = 30.0
WALL_GAP_M, MICROPHONE_GAP_M = 0.3, 0.05
ROOM_TRIES = 40
TAIL_ONLY_DB = -60.0
AUDIBLE_LOSS_DB = 0.5  # air that takes less, even at half the rate, is left out


class Unmet(SolomixError):
    """This draw of a scene does not work out, though another may."""


class Stage:
    def __init__(self, scene: spec.Scene, acoustics: Acoustics, has_transform: bool) -> None:
        self.scene, self.has_transform = scene, has_transform
        self.layout, self.responses = acoustics
        self.room = scene.room or (spec.Room.of() if scene.physical else None)
        # The default scene in mono has a statistical room, which needs no directions.
        is_statistical = scene.is_default and self.layout == MONO and not scene.room
        self.has_positions = not (self.responses or is_statistical) and bool(self.room or self.layout != MONO)
        self.has_room_effects = bool(self.responses or (is_statistical and scene.physical))
        self.any_group = spec.Group.of() if self.has_positions else None
        self.nearest_m = self.layout.radius_m + MICROPHONE_GAP_M
        self.top_loss_db_per_m = float(absorption_db_per_m(np.array(scene.rate_hz / 2)))
        self.extras = tuple(dict.fromkeys(scene.targets)), scene.max_pause_s, not scene.is_default

    def recipe(
        self,
        stems: list[Stem],
        num_samples: int,
        query: str | None,
        is_absent: bool,
        seed: float,
        groups: Sequence[spec.Group] = (),
    ) -> Recipe:
        """Levels come in against the scene's `base_dbfs`, and leave against the first stem."""
        scene, room = self.scene, None
        if first_db := stems[0].level_db:
            stems = [stem._replace(level_db=stem.level_db - first_db) for stem in stems]
        if self.has_transform:
            rng = Random(f"transform {seed}").random
            stems = [_with(stem, Transform(int(rng() * 2**32))) for stem in stems]
        if self.has_room_effects:
            stems = self._with_room_effects(stems, Random(seed).random)
        elif self.any_group:
            stems, room = self._with_positions(
                stems, groups or [self.any_group] * len(stems), Random(seed).random
            )
        head = tuple(stems), num_samples, scene.rate_hz, scene.measure, scene.base_dbfs + first_db
        return Recipe(*head, query, is_absent, self.layout, room, *self.extras)

    def _with_room_effects(self, stems: list[Stem], rng: Rng) -> list[Stem]:
        """Each 6 dB under the base is twice as far away."""
        base_m, rt60_s, volume_m3 = (
            _log_uniform(*ends, rng) for ends in (BASE_DISTANCE_M, RT60_S, VOLUME_M3)
        )
        critical_m = 0.057 * math.sqrt(volume_m3 / rt60_s)  # where the room is as loud as the direct sound
        response = self.responses[int(rng() * len(self.responses))] if self.responses else None
        keep_channels, placed = isinstance(self.layout, Measured), []
        for stem in stems:
            distance_m = base_m * 10 ** (-stem.level_db / 20)
            if stem.distance == BACKGROUND:
                if response and keep_channels:  # the room's tail alone spreads it over the channels
                    stem = _with(stem, MeasuredRoom(response[0], TAIL_ONLY_DB, response[1], True))
            elif response:
                stem = _with(
                    stem,
                    Air(distance_m),
                    MeasuredRoom(response[0], stem.level_db, response[1], keep_channels),
                )
            else:
                ratio_db = 20 * math.log10(critical_m / distance_m)
                stem = _with(stem, Air(distance_m), Room(rt60_s, ratio_db, int(rng() * 2**31)))
            placed.append(stem)
        return placed

    def _with_positions(
        self, stems: list[Stem], groups: Sequence[spec.Group], rng: Rng
    ) -> tuple[list[Stem], Shoebox | None]:
        for tried in range(ROOM_TRIES):
            # In a room of a given size, a distance that only follows from a level shrinks until it fits.
            farthest_m, base_m = FARTHEST_M * 0.9**tried, _log_uniform(*BASE_DISTANCE_M, rng)
            placed = list(stems)
            for number, (stem, group) in enumerate(zip(stems, groups, strict=False)):
                if stem.distance != BACKGROUND:
                    by_level_m = min(farthest_m, base_m * 10 ** (-stem.level_db / 20))
                    at = stem.position or self._position(stem, group, by_level_m, rng)
                    base_m = base_m if number else at.distance_m
                    placed[number] = stem._replace(position=at)
            if not self.room:
                return placed, None
            if room := self._shoebox(self.room, placed, rng):
                return list(map(self._through_air, placed)), room
        raise Unmet(
            "The sources or the microphones do not fit in the room. Raise room.length_m, width_m or "
            "height_m, or lower distance_m, distance_m_per_s or elevation_deg."
        )

    def _through_air(self, stem: Stem) -> Stem:
        distance_m = stem.position.distance_m if stem.position else 0
        return _with(stem, Air(distance_m)) if distance_m * self.top_loss_db_per_m > AUDIBLE_LOSS_DB else stem

    def _position(self, stem: Stem, group: spec.Group, by_level_m: float, rng: Rng) -> Position:
        azimuth_deg, elevation_deg = group.azimuth_deg.draw(rng), group.elevation_deg.draw(rng)
        is_given = isinstance(group.distance_m, Distribution)
        distance_m = group.distance_m.draw(rng) if is_given else max(self.nearest_m, by_level_m)  # type: ignore[union-attr]
        start = (azimuth_deg + 180) % 360 - 180, elevation_deg, distance_m
        speeds = group.azimuth_deg_per_s, group.elevation_deg_per_s, group.distance_m_per_s
        turning, rising, leaving = (speed.draw(rng) for speed in speeds)
        if rng() >= group.moving_share:
            return Position(*map(float, start))
        # A source slows down rather than pass over a pole or through the microphones.
        seconds = stem.sounding_samples / self.scene.rate_hz
        rising = min(max(rising, (-90 - elevation_deg) / seconds), (90 - elevation_deg) / seconds)
        leaving = max(leaving, min(0, self.nearest_m - distance_m) / seconds)
        return Position(*map(float, (*start, turning, rising, leaving)))

    def _shoebox(self, room: spec.Room, stems: list[Stem], rng: Rng) -> Shoebox | None:
        """A room with the listener anywhere that leaves every source inside. None if it is too small."""
        points_m = [np.outer([-1, 1], [self.layout.radius_m] * 3)]
        for stem in stems:
            if at := stem.position:
                seconds = stem.sounding_samples / self.scene.rate_hz
                steps = 2 + int((abs(at.azimuth_deg_per_s) + abs(at.elevation_deg_per_s)) * seconds / 5)
                points_m.append(at.points_m(np.linspace(0, seconds, steps) if at.is_moving else np.zeros(1)))
        behind_m, ahead_m = (
            WALL_GAP_M - np.vstack(points_m).min(axis=0),
            WALL_GAP_M + np.vstack(points_m).max(axis=0),
        )
        size_m, listener_m = [], []
        for axis, given in enumerate((room.length_m, room.width_m, room.height_m)):
            needed_m = float(behind_m[axis] + ahead_m[axis])
            size_m.append(given.draw(rng) if given else max(needed_m, _log_uniform(*ROOM_SIZE_M[axis], rng)))
            if size_m[-1] < needed_m:
                return None
            listener_m.append(float(behind_m[axis]) + rng() * (size_m[-1] - needed_m))
        return Shoebox(tuple(size_m), tuple(listener_m), room.rt60_s.draw(rng), int(rng() * 2**31))  # type: ignore[arg-type]


def _with(stem: Stem, *effects: Air | Room | MeasuredRoom | Transform) -> Stem:
    return stem._replace(effects=(*stem.effects, *effects))


def _log_uniform(low: float, high: float, rng: Rng) -> float:
    return low * (high / low) ** rng()
