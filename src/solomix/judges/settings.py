"""Where a sound occurs, so that a mixture can keep to sounds that share a setting."""

from collections.abc import Sequence

import numpy as np

from solomix.judges.default import profiles_of


def settings_of(descriptions: Sequence[str]) -> np.ndarray:
    """One bit mask a description, 0 where it is unknown. Two sounds share a setting if `a & b`."""
    _, _, masks = profiles_of(descriptions).T
    return masks.astype(np.int64)
