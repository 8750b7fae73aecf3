"""Turn each stem's level into a distance, and that distance into air and room effects."""

import math
from collections.abc import Sequence

from solomix.audio.rooms import Air, MeasuredRoom, Room
from solomix.mixing.pool import Uniform
from solomix.mixing.recipe import Stem

BASE_DISTANCE_M = (1.0, 3.0)
RT60_S = (0.2, 0.9)
VOLUME_M3 = (100.0, 3_000.0)


def at_distances(stems: Sequence[Stem], responses: Sequence[str], uniform: Uniform) -> list[Stem]:
    """Put all the stems in one room. Each 6 dB under the base is twice as far away."""
    base_m, rt60_s, volume_m3 = (
        low * (high / low) ** uniform() for low, high in (BASE_DISTANCE_M, RT60_S, VOLUME_M3)
    )
    critical_m = 0.057 * math.sqrt(
        volume_m3 / rt60_s
    )  # by Sabine, where the room is as loud as the direct sound
    response = responses[int(uniform() * len(responses))] if responses else None
    placed = []
    for stem in stems:
        distance_m = base_m * 10 ** (-stem.level_db / 20)
        room = (
            MeasuredRoom(response, stem.level_db)
            if response
            else Room(rt60_s, 20 * math.log10(critical_m / distance_m), int(uniform() * 2**31))
        )
        placed.append(stem._replace(effects=(Air(distance_m), room)))
    return placed
