"""Where a source is, as seen from the listener."""

from typing import NamedTuple

import numpy as np


class Position(NamedTuple):
    """At the stem's onset, and how fast that changes. Azimuth is anticlockwise from the front."""

    azimuth_deg: float
    elevation_deg: float
    distance_m: float
    azimuth_deg_per_s: float = 0.0
    elevation_deg_per_s: float = 0.0
    distance_m_per_s: float = 0.0

    @property
    def is_moving(self) -> bool:
        return any(self[3:])

    def points_m(self, times_s: np.ndarray) -> np.ndarray:
        """(times, 3), at these times after the onset."""
        return cartesian(*(np.array(self[:3]) + np.outer(times_s, self[3:])).T)


def cartesian(azimuth_deg: np.ndarray, elevation_deg: np.ndarray, distance_m: np.ndarray) -> np.ndarray:
    """x points to the front, y to the left and z up."""
    azimuth, elevation = np.radians(azimuth_deg), np.radians(elevation_deg)
    across_m = distance_m * np.cos(elevation)
    return np.stack(
        [across_m * np.cos(azimuth), across_m * np.sin(azimuth), distance_m * np.sin(elevation)], -1
    )
