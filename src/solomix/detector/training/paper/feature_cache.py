"""A frozen encoder's features, computed once for each sound and shared by every epoch and run."""

import hashlib
from pathlib import Path

import numpy as np
from safetensors.torch import load_file, save_file
from torch import Tensor

from solomix.io.atomic import atomic_path
from solomix.io.folders import cache_folder
from solomix.models.pretrained.encoders import Encoder


def cached_features(encoder: Encoder, audio: np.ndarray) -> Path:
    """The file is named after the samples themselves, so it can never be stale."""
    name = hashlib.sha256(audio.tobytes()).hexdigest()[:32]
    path = cache_folder("features") / encoder.features_id / name[:2] / f"{name}.safetensors"
    if not path.exists():
        with atomic_path(path) as draft:
            save_file({"features": encoder(audio).contiguous()}, draft)
    return path


def read_features(path: Path) -> Tensor:
    return load_file(path)["features"]
