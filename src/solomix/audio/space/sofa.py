"""Read head-related impulse responses from a SOFA file (AES69), which is HDF5 inside."""

import io
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import scipy  # which imports scipy.signal on first use

from solomix.audio.space.position import cartesian
from solomix.errors import SolomixError
from solomix.io.clip_files import open_clip

MAX_RESPONSE_S = 0.1
RINGING_S = 0.002  # resampling spreads a response by about this much, on both sides
FIX = "Give a file of the SimpleFreeFieldHRIR convention."


class HeadResponses(NamedTuple):
    directions: np.ndarray  # (measurements, 3) unit vectors
    filters: np.ndarray  # (measurements, channels, taps)
    lead_samples: int  # the tap at which a typical response peaks


@lru_cache(maxsize=8)
def read_sofa(path: str, fingerprint: str, rate_hz: int | None = None) -> HeadResponses:
    """At `rate_hz`, or at the file's own rate. `fingerprint` keeps a changed file out of the cache."""
    import h5py

    try:
        with open_clip(path) as file, h5py.File(io.BytesIO(file.read())) as sofa:
            filters, own_hz = sofa["Data.IR"][:], round(sofa["Data.SamplingRate"][:].item(0))
            delays = np.broadcast_to(sofa["Data.Delay"][:], filters.shape[:2]).round().astype(int)
            points = np.broadcast_to(_points(sofa["SourcePosition"]), (len(filters), 3))
    except (OSError, KeyError, ValueError) as error:
        raise SolomixError(f"{path} cannot be read as a SOFA file: {error}. {FIX}") from None
    if filters.ndim != 3 or filters.shape[2] + delays.max() > MAX_RESPONSE_S * own_hz or delays.min() < 0:
        raise SolomixError(f"{path} holds no responses of a head, which last under {MAX_RESPONSE_S} s. {FIX}")
    if len(np.unique(points, axis=0)) < 2 or not points.any(axis=1).all():
        raise SolomixError(f"{path} does not give a direction for each response. {FIX}")
    margin = round(RINGING_S * own_hz)
    delayed = np.zeros((*filters.shape[:2], filters.shape[2] + delays.max() + margin))
    np.put_along_axis(delayed, delays[..., None] + margin + np.arange(filters.shape[2]), filters, axis=2)
    delayed = scipy.signal.resample_poly(delayed, rate_hz or own_hz, own_hz, axis=2)
    delayed /= np.sqrt(np.square(delayed).sum(axis=2).mean())
    directions = points / np.linalg.norm(points, axis=1, keepdims=True)
    return HeadResponses(directions, delayed.astype("f4"), int(np.median(np.abs(delayed).argmax(axis=2))))


def _points(positions: Any) -> np.ndarray:
    is_spherical = "spherical" in str(positions.attrs["Type"]).lower()
    return cartesian(*positions[:].T) if is_spherical else positions[:]
