"""The layout of DCASE's task of sound event localisation and detection, as in STARSS23."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from solomix.audio.space.position import Position
from solomix.exports.format import Draft, Format, has_unlabelled_event
from solomix.exports.items import Item
from solomix.io.atomic import write_text
from solomix.tables.user_tables import write_user_csv

FRAMES_PER_S = 10
# The task's baseline takes a file's split from the digit in its name.
FOLDS, OTHER_FOLD = {"train": 3, "test": 4, "val": 2}, 1


def _objection(item: Item) -> str | None:
    azimuths = (item.mixture or {}).get("azimuth_deg")
    if not azimuths or any(azimuths[event["stem"]] is None for event in item.events):
        return "a sound has no direction, which SELD needs; mix with --channels foa and no measured rooms"
    return has_unlabelled_event(item)


def _name(item: Item) -> str:
    return f"dev-{item.split}/fold{FOLDS.get(item.split, OTHER_FOLD)}_{item.key}"


def _files(item: Item, _: int) -> list[str]:
    layout = item.settings["layout"]
    return [f"{'mic' if layout == 'array' else layout}_dev/{_name(item)}.wav"]


def _finish(draft: Draft) -> None:
    items = [each.item for written in draft.splits.values() for each in written]
    labels = sorted({event["label"] for item in items for event in item.events})
    classes = pl.DataFrame({"class": range(len(labels)), "label": labels}, {"class": int, "label": str})
    write_user_csv(draft.folder / "classes.csv", classes)
    numbers = {label: number for number, label in enumerate(labels)}
    for item in items:
        lines = (",".join(map(str, row)) + "\n" for row in sorted(set(_rows(item, numbers))))
        write_text(draft.folder / f"metadata_dev/{_name(item)}.csv", "".join(lines))


def _rows(item: Item, class_numbers: dict[str, int]) -> Iterator[tuple[int, ...]]:
    """Frame, class, source, azimuth and elevation in degrees, and distance in centimetres."""
    for event in item.events:
        first = math.floor(round(event["onset_s"] * FRAMES_PER_S, 6))
        for frame in range(first, math.ceil(round(event["offset_s"] * FRAMES_PER_S, 6))):
            azimuth_deg, elevation_deg, distance_m = _position(
                item, event["stem"], (frame + 0.5) / FRAMES_PER_S
            )
            place = round(azimuth_deg), round(elevation_deg), round(100 * distance_m)
            yield frame, class_numbers[event["label"]], event["stem"], *place


def _position(item: Item, stem: int, time_s: float) -> tuple[float, float, float]:
    """By way of a point in space, since a source that moves past the zenith turns its azimuth round."""
    row = item.mixture or {}
    position = Position(*(row[name][stem] for name in Position._fields))
    x, y, z = position.points_m(np.array([time_s - row["onset_s"][stem]]))[0].tolist()
    return math.degrees(math.atan2(y, x)), math.degrees(math.atan2(z, math.hypot(x, y))), math.hypot(x, y, z)


SELD = Format(
    _finish, _files, _objection, ("train", "val", "test"), rate_hz=24_000, is_16_bit=True, takes_clips=False
)
