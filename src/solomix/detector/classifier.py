"""Store a classifier on a frozen encoder, and run it as a detector."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from solomix.audio import levels
from solomix.detector.classifier_network import ClassifierNetwork
from solomix.detector.inputs import FRAME_SAMPLES, HOPS_PER_FRAME, trimmed_span
from solomix.detector.judgement import CLASSIFIER_FILE, Judgement
from solomix.errors import SolomixError, check_not_newer
from solomix.io.atomic import atomic_path, write_text
from solomix.models.pretrained.encoders import Encoder

CLASSIFIER_VERSION = 1
WEIGHTS_SUFFIX = ".safetensors"
LEVEL_DBFS = -26.0
WINDOW_FRAMES = 13  # just over a second: the shortest training example, and the shortest solo segment


def prepared(audio: np.ndarray) -> np.ndarray:
    """Without the silence around it, at the paper's level: the same in training and in use."""
    audio = audio[trimmed_span(audio)]
    rms = float(np.sqrt(np.mean(np.square(audio, dtype=np.float64))))
    return audio * np.float32(10 ** (LEVEL_DBFS / 20) / max(rms, 1e-12))


def save_classifier(folder: Path, network: torch.nn.Module, card: dict[str, Any]) -> dict[str, Any]:
    """The card goes last, so a folder that has one is complete. Returns it as written."""
    card = {"version": CLASSIFIER_VERSION} | card
    with atomic_path((folder / CLASSIFIER_FILE).with_suffix(WEIGHTS_SUFFIX)) as draft:
        draft.write_bytes(save(network.state_dict()))  # save_file would let only its owner read it
    write_text(folder / CLASSIFIER_FILE, json.dumps(card, indent=2) + "\n")
    return card


class ClassifierDetector:
    def __init__(self, path: Path) -> None:
        try:
            self.card = json.loads(path.read_bytes())
            check_not_newer(path, self.card["version"], CLASSIFIER_VERSION)
            config, trained_on = self.card["config"], self.card["encoder_weights"]
            weights = path.with_suffix(WEIGHTS_SUFFIX).read_bytes()
            tensors = load(weights)
            with torch.device("meta"):  # random weights would move the caller's random numbers
                self.network = ClassifierNetwork(
                    len(tensors["feature_mean"]), config["lstm_width"], config["mlp_width"], config["dropout"]
                )
            self.network.load_state_dict(tensors, assign=True)
            encoder = config["encoder"], config["pool_frames"], config["bfloat16"]
        except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
            raise SolomixError(
                f"{path} or the weights beside it are damaged ({error!r}). "
                "Run its `solomix train detector` command again."
            ) from error
        fix = f'If the encoder has moved, correct "encoder" in {path}.'
        try:
            self.encoder = Encoder(*encoder)
        except SolomixError as error:
            raise SolomixError(f"{error}\n{fix}") from error
        if self.encoder.weights_digest != trained_on:
            raise SolomixError(
                f"{self.encoder.name} is not the encoder that this detector was trained on. "
                f"Restore it, or train again. {fix}"
            )
        self.network.eval().to(self.encoder.device)
        self.digest = hashlib.sha256(weights + self.encoder.features_id.encode()).hexdigest()[:16]

    @torch.inference_mode()
    def __call__(self, audio: np.ndarray, power: np.ndarray) -> Judgement:
        """The classifier judges only whole clips, so each frame takes the mean of the windows over it."""
        num_frames = len(power) // HOPS_PER_FRAME
        count = -(-num_frames // WINDOW_FRAMES) if num_frames > WINDOW_FRAMES else 0
        starts = np.linspace(0, num_frames - WINDOW_FRAMES, count).round().astype(int)
        windows = [audio[start * FRAME_SAMPLES :][: WINDOW_FRAMES * FRAME_SAMPLES] for start in starts]
        features = [self.encoder(prepared(clip)) for clip in (audio, *windows)]
        p_single, *chances = self.network(features).sigmoid().tolist()
        embedding = (features[0].float().mean(0) - self.network.feature_mean.cpu()).numpy()
        if not windows:
            return Judgement(p_single, np.full(num_frames, p_single, np.float32), embedding)
        p_windows = np.where([levels.is_silent(window) for window in windows], 1, chances)
        offsets = np.arange(num_frames)[:, None] - starts
        covers = (offsets >= 0) & (offsets < WINDOW_FRAMES)
        return Judgement(p_single, (covers @ p_windows / covers.sum(axis=1)).astype(np.float32), embedding)
