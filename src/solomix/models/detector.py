"""Load a trained detector, and run the bundled kind with ONNX Runtime."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np

from solomix.audio import spectrogram
from solomix.errors import SolomixError, needs_extra
from solomix.models.detector_input import BANDS, HOPS_PER_FRAME
from solomix.store.folders import full_path

DETECTOR_VERSION = 1
METADATA_KEY = "solomix"
MODEL_FILE = "detector.onnx"
CLASSIFIER_FILE = "classifier.json"
BUNDLED = Path(__file__).parent / "bundled"


class Detector(Protocol):
    digest: str  # changes with the weights

    def __call__(self, audio: np.ndarray, power: np.ndarray) -> tuple[float, np.ndarray]:
        """From 16 kHz audio with no silence around it, and its `band_power`: the chance of one source,
        and for each frame the chance that no two overlap."""


class OnnxDetector:
    def __init__(self, path: Path) -> None:
        import onnxruntime

        weights = path.read_bytes()
        self.digest = hashlib.sha256(weights).hexdigest()[:16]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # parallel work is by clip
        options.enable_mem_pattern = False  # it would keep a plan for every length
        try:
            self.session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
            self.card = json.loads(self.session.get_modelmeta().custom_metadata_map[METADATA_KEY])
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise SolomixError(
                f"{path} is not a solomix detector. Make one with `solomix train detector`."
            ) from error
        if self.card["version"] > DETECTOR_VERSION:
            raise SolomixError(f"{path} was written by a newer solomix. Upgrade solomix.")

    def __call__(self, audio: np.ndarray, power: np.ndarray) -> tuple[float, np.ndarray]:
        level = spectrogram.relative_level(power).reshape(-1, HOPS_PER_FRAME, BANDS)
        p_single, p_frames = self.session.run(["p_single", "p_frames"], {"level": level})
        return p_single.item(), p_frames


def load_detector(location: str | Path | None = None) -> Detector:
    """The bundled detector, or the one in a file or a folder that `solomix train detector` wrote."""
    path = full_path(location or BUNDLED)
    if path.is_dir():
        path /= CLASSIFIER_FILE if (path / CLASSIFIER_FILE).exists() else MODEL_FILE
    if not path.is_file():
        raise SolomixError(
            f"There is no detector at {path}. Give the --out folder of `solomix train detector`."
        )
    return _loaded(path.resolve(), path.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _loaded(path: Path, modified_ns: int) -> Detector:
    if path.suffix != ".json":
        return OnnxDetector(path)
    with needs_extra("train", f"The detector in {path.parent}"):
        from solomix.models.classifier import ClassifierDetector

    return ClassifierDetector(path)
