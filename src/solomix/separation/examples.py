"""Query a separator with an example of a sound, in place of a text.

The detector's embedding of the example is mapped to a text embedding, by a ridge regression on the training
clips. The model keeps its own copy of the detector, since another release's embeddings would not fit the map.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from solomix.audio.decode import stream_audio
from solomix.audio.spectrogram import RATE_HZ
from solomix.detector.model import BUNDLED, MODEL_FILE, OnnxDetector
from solomix.detector.score import score_stream
from solomix.engine.devices import using_device
from solomix.errors import SolomixError, check_not_newer
from solomix.io.atomic import atomic_path
from solomix.mixing.pool import descriptions_of
from solomix.mixing.target_weights import target_weights
from solomix.models.separator.folder import EXAMPLES_DETECTOR_FILE, EXAMPLES_MAP_FILE

EXAMPLES_VERSION = 1
RIDGE = 0.1
MOST_SAMPLES = 10 * RATE_HZ  # of a training clip
TINY = 1e-6


def fit_examples(folder: Path, clips: pl.DataFrame, texts: Mapping[str, np.ndarray], count: int) -> None:
    """Learn the map from up to `count` clips, which are taken from each class in turn."""
    clips = clips.with_columns(
        text=descriptions_of(clips).list.first(),
        target_weight=pl.Series(target_weights(clips) or [1.0] * len(clips)),
    )
    clips = clips.filter(is_background=False).drop_nulls("text").sample(fraction=1, shuffle=True, seed=0)
    turn = pl.col("target_weight").rank("ordinal", descending=True).over("text")
    chosen = clips.sort(turn, -pl.len().over("text").cast(pl.Int64), maintain_order=True).head(count)
    with using_device("cpu"):
        detector = OnnxDetector(BUNDLED / MODEL_FILE)
    found = [
        (sound.embedding, texts[text])
        for text, *stretch in chosen.select("text", "path", "start_s", "end_s").iter_rows()
        if (sound := score_stream([_opening(*stretch)], detector).sound)
    ]
    if not found:  # every clip is too short for the detector
        return
    sounds, queries = (np.array(each, np.float64) for each in zip(*found, strict=True))
    parts = {"sound_mean": sounds.mean(0), "sound_scale": sounds.std(0) + TINY, "query_mean": queries.mean(0)}
    sounds, queries = (sounds - parts["sound_mean"]) / parts["sound_scale"], queries - parts["query_mean"]
    penalty = RIDGE * len(sounds) * np.eye(sounds.shape[1])
    parts["matrix"] = np.linalg.solve(sounds.T @ sounds + penalty, sounds.T @ queries)
    parts["query_radius"] = np.linalg.norm(queries, axis=1).mean(keepdims=True)
    tensors = {name: np.ascontiguousarray(each, np.float32) for name, each in parts.items()}
    files = {
        EXAMPLES_DETECTOR_FILE: detector.weights,
        EXAMPLES_MAP_FILE: save(tensors, {"version": str(EXAMPLES_VERSION)}),
    }
    for name, content in files.items():
        with atomic_path(folder / name) as draft:
            draft.write_bytes(content)


def _opening(path: str, start_s: float | None, end_s: float | None) -> np.ndarray:
    audio = np.zeros(0, np.float32)
    for piece in stream_audio(path, RATE_HZ, start_s, end_s):
        if len(audio := np.append(audio, piece)) >= MOST_SAMPLES:
            break
    return audio[:MOST_SAMPLES]


def example_query(folder: Path | None, example: str) -> np.ndarray:
    """What stands in for a text's embedding, for the model in `folder`."""
    if folder is None or not (path := folder / EXAMPLES_MAP_FILE).exists():
        raise SolomixError(
            "This model takes no example. Use --query, or a queried model that this release has trained, "
            "on clips of half a second or more and with `example_clips` above 0."
        )
    try:
        with safe_open(path, "numpy") as file:
            check_not_newer(path, int(file.metadata()["version"]), EXAMPLES_VERSION)
        parts, detector = load_file(path), OnnxDetector(folder / EXAMPLES_DETECTOR_FILE)
    except (OSError, SafetensorError, LookupError, TypeError, ValueError) as error:
        raise SolomixError(
            f"{path} or the detector beside it is missing or damaged ({error!r}). Restore it, or use --query."
        ) from error
    score = score_stream(stream_audio(example, RATE_HZ), detector)
    if score.sound is None:
        raise SolomixError(f"The example {example} {score.problem}. Give a longer recording of the sound.")
    direction = (score.sound.embedding - parts["sound_mean"]) / parts["sound_scale"] @ parts["matrix"]
    # A regression shrinks towards the mean, where the separator has never been asked anything.
    return parts["query_mean"] + direction * parts["query_radius"] / (np.linalg.norm(direction) + TINY)
