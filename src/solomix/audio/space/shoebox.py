"""A rectangular room: early echoes by the image method, then a diffuse tail."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from solomix.audio.space.layouts import SOUND_M_PER_S, Point

ECHO_ORDER = 2
# For each image of a source, how many rooms away it lies along each axis. The source itself comes first.
IMAGES = np.array(
    sorted(
        (
            steps
            for steps in itertools.product(range(-ECHO_ORDER, ECHO_ORDER + 1), repeat=3)
            if sum(map(abs, steps)) <= ECHO_ORDER
        ),
        key=any,
    )
)
TAIL_GAP_S = 0.005


@dataclass(frozen=True)
class Shoebox:
    size_m: Point
    listener_m: Point  # from a corner
    rt60_s: float
    seed: int = 0

    def images_m(self, sources_m: np.ndarray) -> np.ndarray:
        """From (sources, 3) to (sources, images, 3). Both are measured from the listener."""
        from_corner_m, size_m = sources_m[:, None] + self.listener_m, np.array(self.size_m)
        mirrored_m = np.where(IMAGES % 2, size_m - from_corner_m, from_corner_m)
        return IMAGES * size_m + mirrored_m - self.listener_m

    def decay(self, after_s: np.ndarray) -> np.ndarray:
        """The amplitude that the walls leave of sound which arrives this long after the direct sound."""
        return np.exp(after_s * (-3 * math.log(10) / self.rt60_s))

    def tail_envelope(self, distance_m: float, rate_hz: int) -> np.ndarray:
        """The tail's amplitude at each sample after the direct sound, whose own is 1 at 1 m."""
        volume_m3 = math.prod(self.size_m)
        after_s = np.arange(round(self.rt60_s * rate_hz), dtype=np.float32) / rate_hz
        # There is one image in each room's volume, so the early echoes fill a sphere of this radius.
        # The tail fades in around its edge, at the power that the images beyond it would have.
        covered_m = (3 * len(IMAGES) * volume_m3 / (4 * math.pi)) ** (1 / 3)
        start_s = max(TAIL_GAP_S, (0.7 * covered_m - distance_m) / SOUND_M_PER_S)
        rise_s = max(TAIL_GAP_S, (1.3 * covered_m - distance_m) / SOUND_M_PER_S - start_s)
        power = 4 * math.pi * SOUND_M_PER_S / (volume_m3 * rate_hz)
        return np.sqrt(power * ((after_s - start_s) / rise_s).clip(0, 1)) * self.decay(after_s)
