"""YAMNet, Google's AudioSet tagger (Apache-2.0): its published file, its weights and its spectrogram."""

import hashlib
import os
import urllib.request
import zipfile
from functools import lru_cache
from http.client import HTTPException
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy

from solomix.audio import levels
from solomix.errors import SolomixError
from solomix.io.atomic import atomic_path
from solomix.io.folders import cache_folder, full_path
from solomix.messages import log

URL = (
    "https://raw.githubusercontent.com/tensorflow/tflite-support/dd3362ea685bb7ab1f7268c81ec567d3b720ae57/"
    "tensorflow_lite_support/cc/test/testdata/task/audio/yamnet_audio_classifier_with_metadata.tflite"
)
SHA256 = "10c95ea3eb9a7bb4cb8bddf6feb023250381008177ac162ce169694d05c317de"
COPY_VARIABLE = "SOLOMIX_YAMNET"
CLASS_NAMES_FILE = "yamnet_label_list.txt"
TIMEOUT_S = 30
MAX_BYTES = 5_000_000

BANDS, CLASSES = 64, 521
BAND_CENTRES_HZ = np.geomspace(700 + 125, 700 + 7_500, BANDS + 2)[1:-1] - 700
HOP_SAMPLES, WINDOW_SAMPLES, FFT_SAMPLES = 160, 400, 512
HOPS_PER_STEP = 16  # the features that the detector reads come every 160 ms
PATCH_HOPS = 96  # what YAMNet tags at a time
MAGNITUDE_FLOOR = 0.001
LOUDEST_RMS = 0.15  # of any 20 ms. YAMNet's features depend on the level, so every clip is brought to one
# After the first convolution, each pair is a depthwise 3x3 with this stride and a 1x1 to these channels.
PAIRS = ((1, 64), (2, 128), (1, 128), (2, 256), (1, 256), (2, 512), *[(1, 512)] * 5, (2, 1024), (1, 1024))
FIRST_CHANNELS = 32


class Yamnet(NamedTuple):
    window: np.ndarray
    mel_filters: np.ndarray  # (BANDS, bins)
    weights: dict[str, np.ndarray]  # of the 27 convolutions and the class layer, in PyTorch's layout
    class_names: list[str]

    def log_mel(self, audio: np.ndarray, band_gains: np.ndarray | float = 1.0) -> np.ndarray:
        """(hops, BANDS) from 16 kHz audio, filled with silence to a whole number of steps."""
        hops = -(-len(audio) // (HOPS_PER_STEP * HOP_SAMPLES)) * HOPS_PER_STEP
        padded = np.zeros((hops - 1) * HOP_SAMPLES + WINDOW_SAMPLES, np.float32)
        audio = audio - audio.mean()
        loudest_rms = float(levels.block_powers(audio, 2 * HOP_SAMPLES).max()) ** 0.5
        padded[(WINDOW_SAMPLES - HOP_SAMPLES) // 2 :][: len(audio)] = audio * (
            LOUDEST_RMS / (loudest_rms or 1)
        )
        frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW_SAMPLES)[::HOP_SAMPLES]
        magnitudes = np.abs(scipy.fft.rfft(frames * self.window, FFT_SAMPLES))
        return np.log(magnitudes @ self.mel_filters.T * band_gains + np.float32(MAGNITUDE_FLOOR))

    def named(self, chances: np.ndarray, least: float) -> dict[str, float]:
        """The classes with at least that chance. Silence is left out, since it fills up a short patch."""
        found = {self.class_names[index]: chances.item(index) for index in np.flatnonzero(chances >= least)}
        found.pop("Silence", None)
        return found


def loud_patches(log_mel: np.ndarray, most: int) -> np.ndarray:
    """(patches, PATCH_HOPS, BANDS): the loudest that do not overlap, for YAMNet to tag."""
    missing = max(0, PATCH_HOPS - len(log_mel))
    log_mel = np.pad(log_mel, ((0, missing), (0, 0)), constant_values=np.log(MAGNITUDE_FLOOR))
    loudness = np.convolve(np.exp(log_mel).sum(axis=1), np.ones(PATCH_HOPS), "valid")
    least, patches = loudness.max() / 10, list[np.ndarray]()
    while len(patches) < most and loudness[start := int(loudness.argmax())] >= least:
        patches.append(log_mel[start : start + PATCH_HOPS])
        loudness[max(0, start - PATCH_HOPS + 1) : start + PATCH_HOPS] = 0
    return np.stack(patches)


def load_yamnet() -> Yamnet:
    """From the copy that SOLOMIX_YAMNET names or, without one, from the cache, which one download fills."""
    if copy := os.environ.get(COPY_VARIABLE):
        return _read(full_path(copy))
    path = cache_folder("models") / f"yamnet-{SHA256[:16]}.tflite"
    if not path.exists() or not _is_yamnet(path.read_bytes()):
        _download(path)
    return _read(path)


def _is_yamnet(content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == SHA256


def _download(path: Path) -> None:
    log.info("Downloading YAMNet (4 MB) from its makers.")
    fix = f"Check the network, or save that file on another machine and set {COPY_VARIABLE} to the copy."
    try:
        with urllib.request.urlopen(URL, timeout=TIMEOUT_S) as response:
            content = response.read(MAX_BYTES)
    except (OSError, HTTPException) as error:
        raise SolomixError(f"YAMNet cannot be downloaded from {URL} ({error}). {fix}") from error
    if not _is_yamnet(content):
        raise SolomixError(f"What came from {URL} is not YAMNet: its checksum differs. {fix}")
    with atomic_path(path) as draft:
        draft.write_bytes(content)


@lru_cache(maxsize=1)
def _read(path: Path) -> Yamnet:
    import tflite

    fix = f"Set {COPY_VARIABLE} to a copy of {URL}, or unset it to download that."
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES)
    except OSError as error:
        raise SolomixError(f"YAMNet cannot be read from {path} ({error.strerror}). {fix}") from error
    if not _is_yamnet(content):
        raise SolomixError(f"{path} is not the YAMNet file that solomix needs: its checksum differs. {fix}")

    model = tflite.Model.GetRootAs(content)
    graph, constants = model.Subgraphs(0), []
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        kind = tflite.opcode2name(model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
        if kind in ("MUL", "FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D"):
            arrays = [_values(model, graph.Tensors(index)) for index in operator.InputsAsNumpy()[1:]]
            if kind.endswith("CONV_2D"):
                arrays[0] = arrays[0].transpose((0, 3, 1, 2) if kind == "CONV_2D" else (3, 0, 1, 2))
            constants.append(arrays)
    (window,), (mel_filters, _), *layers = constants
    weights = {
        f"layers.{number}.{name}": np.ascontiguousarray(array)
        for number, layer in enumerate(layers)
        for name, array in zip(("weight", "bias"), layer, strict=True)
    }
    names = zipfile.ZipFile(BytesIO(content)).read(CLASS_NAMES_FILE)  # the file ends in a ZIP archive
    return Yamnet(window, mel_filters, weights, names.decode().splitlines())


def _values(model: Any, tensor: Any) -> np.ndarray:
    """A constant as float32. TensorFlow Lite's integer weights have a scale a channel, and no offset."""
    import tflite

    dtypes = {tflite.TensorType.FLOAT32: "<f4", tflite.TensorType.INT32: "<i4", tflite.TensorType.INT8: "i1"}
    stored = model.Buffers(tensor.Buffer()).DataAsNumpy().view(dtypes[tensor.Type()])
    values = stored.reshape(tensor.ShapeAsNumpy()).astype(np.float32)
    if stored.dtype.kind == "f":
        return values
    quantisation, shape = tensor.Quantization(), [1] * values.ndim
    shape[quantisation.QuantizedDimension() if values.ndim > 1 else 0] = -1
    return values * quantisation.ScaleAsNumpy().reshape(shape)
