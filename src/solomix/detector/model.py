"""Load a detector by its name or path, and run the ONNX kinds: bundled, large, trained and tuned."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from solomix.audio import spectrogram
from solomix.detector.inputs import BANDS, HOPS_PER_FRAME
from solomix.detector.judgement import CAUSES, CLASSIFIER_FILE, Detector, Judgement
from solomix.engine.devices import chosen_device, is_cuda
from solomix.errors import SolomixError, check_not_newer, needs_extra
from solomix.io.atomic import atomic_path, write_text
from solomix.io.folders import full_path
from solomix.models.pretrained import yamnet

DETECTOR_VERSION = 2  # version 1 has only the outputs p_single, p_frames and perhaps summary
METADATA_KEY = "solomix"
MODEL_FILE = "detector.onnx"
LARGE, LARGE_FILE = "large", "large.onnx"
YAMNET_PREFIX = "yamnet."  # of the weights that a large detector's file names but does not hold
TAGGED_PATCHES, LEAST_TAG_CHANCE = 3, 0.02
TUNED_VERSION = 1
TUNED_FILE = "tuned.json"
SUREST = 1e-7  # the network's chances are 32-bit
CUDA = "CUDAExecutionProvider"
BUNDLED = Path(__file__).parent / "bundled"


class OnnxDetector:
    def __init__(self, path: Path) -> None:
        import onnxruntime

        self.weights = weights = path.read_bytes()
        self.digest = hashlib.sha256(weights).hexdigest()[:16]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # parallel work is by clip
        options.enable_mem_pattern = False  # it would keep a plan for every length
        self.yamnet = yamnet.load_yamnet() if f"{YAMNET_PREFIX}layers.0.weight".encode() in weights else None
        if self.yamnet:
            self._yamnet_values = [
                *map(onnxruntime.OrtValue.ortvalue_from_numpy, self.yamnet.weights.values())
            ]
            names = [YAMNET_PREFIX + name for name in self.yamnet.weights]
            options.add_external_initializers(names, self._yamnet_values)
        providers = _providers(device := chosen_device())
        try:
            self.session = onnxruntime.InferenceSession(weights, options, providers)
            self.card = json.loads(self.session.get_modelmeta().custom_metadata_map[METADATA_KEY])
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise SolomixError(
                f"{path} is not a solomix detector. Make one with `solomix train detector`."
            ) from error
        check_not_newer(path, self.card["version"], DETECTOR_VERSION)
        self.shapes = {output.name: tuple(output.shape) for output in self.session.get_outputs()}
        self.session.disable_fallback()  # or a fault on the GPU would move the rest to the CPU
        if is_cuda(device) and CUDA not in self.session.get_providers():  # it would use the CPU instead
            raise SolomixError(
                f"ONNX Runtime cannot start on {device}. Check the GPU with `nvidia-smi`, and that CUDA and "
                "cuDNN are installed, or leave out --device."
            )

    def __call__(self, audio: np.ndarray, power: np.ndarray) -> Judgement:
        inputs = {"level": spectrogram.relative_level(power).reshape(-1, HOPS_PER_FRAME, BANDS)}
        if self.yamnet:
            log_mel = self.yamnet.log_mel(audio)
            inputs["log_mel"] = log_mel.reshape(-1, yamnet.HOPS_PER_STEP, yamnet.BANDS)
            inputs["patches"] = yamnet.loud_patches(log_mel, TAGGED_PATCHES)
        found = dict(zip(self.shapes, self.session.run(None, inputs), strict=True))
        p_single, p_frames, summary = found["p_single"].item(), found["p_frames"], found.get("summary")
        if "embedding" not in found:
            return Judgement(
                p_single, p_frames, inputs["level"].mean((0, 1)) if summary is None else summary, summary
            )
        n_sources, cause = 2 + (found["p_three"].item() > 0.5), CAUSES[found["causes"].argmax()]
        tags = self.yamnet.named(found["classes"], LEAST_TAG_CHANCE) if self.yamnet else None
        return Judgement(
            p_single, p_frames, found["embedding"], summary, found["identities"], n_sources, cause, tags
        )


def _providers(device: str | None) -> list[Any]:
    import onnxruntime

    if not is_cuda(device):
        return ["CPUExecutionProvider"]
    if CUDA not in onnxruntime.get_available_providers():
        raise SolomixError(
            f"The detector needs ONNX Runtime's GPU build to run on {device}. Leave out --device, or run: "
            'pip uninstall onnxruntime && pip install "onnxruntime-gpu[cuda,cudnn]"'
        )
    onnxruntime.preload_dlls()
    options = {
        "device_id": str(device).partition(":")[2] or "0",
        "cudnn_conv_algo_search": "HEURISTIC",  # the default times every algorithm for each new length
        "use_tf32": "0",  # so that scores agree with the CPU's
    }
    return [(CUDA, options), "CPUExecutionProvider"]


def logit(chance: float | np.ndarray) -> np.ndarray:
    return special.logit(np.clip(chance, SUREST, 1 - SUREST))


class Head(NamedTuple):
    """A new last layer, over a detector's own score and its summary."""

    slope: float
    offset: float
    weights: np.ndarray

    def logits(self, logits: np.ndarray, summaries: np.ndarray) -> np.ndarray:
        return self.slope * logits + self.offset + summaries @ self.weights

    def __call__(self, p_single: float, summary: np.ndarray) -> float:
        return float(special.expit(self.logits(logit(p_single), summary)))


class TunedDetector:
    """What `solomix tune` writes: a head, beside its own copy of the detector that it was fitted to."""

    def __init__(self, path: Path) -> None:
        try:
            self.card = json.loads(path.read_bytes())
            check_not_newer(path, self.card["version"], TUNED_VERSION)
            self.base = OnnxDetector(path.with_name(_base_file(self.card["base"])))
            weights = np.array(self.card["weights"], np.float64)
            self.head = Head(float(self.card["slope"]), float(self.card["offset"]), weights)
            numbers = np.append(weights, self.head[:2])
            is_its_base = self.base.digest == self.card["base"] and weights.shape == self.base.shapes.get(
                "summary"
            )
            if not (is_its_base and np.isfinite(numbers).all()):
                raise ValueError("the two do not fit")
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise SolomixError(
                f"{path} or the model beside it is missing or damaged ({error!r}). Run `solomix tune` again."
            ) from error
        self.digest = hashlib.sha256(self.base.digest.encode() + numbers.tobytes()).hexdigest()[:16]

    def __call__(self, audio: np.ndarray, power: np.ndarray) -> Judgement:
        judgement = self.base(audio, power)
        assert judgement.summary is not None
        return judgement._replace(p_single=self.head(judgement.p_single, judgement.summary))


def uses_pytorch(detector: Detector) -> bool:
    """Such a one takes a GPU without being told to."""
    return not isinstance(detector, OnnxDetector | TunedDetector)


def tunable_base(location: str | Path | None) -> OnnxDetector:
    detector = load_detector(location)
    base = detector.base if isinstance(detector, TunedDetector) else detector
    if not isinstance(base, OnnxDetector) or "summary" not in base.shapes:
        raise SolomixError(
            f"The detector in {location} cannot be tuned, since it gives no summary of a clip. "
            f"To tune the bundled one, give: --detector {BUNDLED}"
        )
    return base


def save_tuned(folder: Path, base: OnnxDetector, head: Head, card: dict[str, Any]) -> None:
    """The card goes last and names its base, so the folder always holds one whole model."""
    with atomic_path(folder / _base_file(base.digest)) as draft:
        draft.write_bytes(base.weights)
    numbers = {"slope": float(head.slope), "offset": float(head.offset), "weights": head.weights.tolist()}
    card = {"version": TUNED_VERSION, "base": base.digest} | card | numbers
    write_text(folder / TUNED_FILE, json.dumps(card, indent=1) + "\n")
    for earlier in set(folder.glob(_base_file("?" * len(base.digest)))) - {folder / _base_file(base.digest)}:
        earlier.unlink()


def _base_file(digest: str) -> str:
    return f"base-{digest}.onnx"


def detector_location(location: str | Path) -> str:
    """ "large", or an absolute path. A user's own detector in a folder named large keeps that name."""
    is_large = isinstance(location, str) and location.lower() == LARGE
    return LARGE if is_large and not _model_file(full_path(location)).is_file() else str(full_path(location))


def _model_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    return path / next((name for name in (CLASSIFIER_FILE, TUNED_FILE) if (path / name).exists()), MODEL_FILE)


def load_detector(location: str | Path | None = None) -> Detector:
    """The bundled detector, the "large" one, or one that `train detector` or `tune` wrote."""
    location = detector_location(location or BUNDLED)
    path = BUNDLED / LARGE_FILE if location == LARGE else _model_file(Path(location))
    if not path.is_file():
        raise SolomixError(
            f"There is no detector at {path}. Give the --out folder of `solomix train detector` or `tune`, "
            f"or the name {LARGE}."
        )
    return _loaded(path.resolve(), path.stat().st_mtime_ns, chosen_device())


@lru_cache(maxsize=4)
def _loaded(path: Path, modified_ns: int, device: str | None) -> Detector:
    if path.suffix != ".json":
        return OnnxDetector(path)
    if path.name == TUNED_FILE:
        return TunedDetector(path)
    with needs_extra("train", f"The detector in {path.parent}"):
        from solomix.detector.classifier import ClassifierDetector

    return ClassifierDetector(path)
