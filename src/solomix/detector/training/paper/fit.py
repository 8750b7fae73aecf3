"""Train FSD50K-Solo's classifier on a frozen encoder, test it and store it."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from solomix.detector.classifier import save_classifier
from solomix.detector.training.paper.config import PaperConfig
from solomix.detector.training.paper.examples import SHARES, Examples, split_clips
from solomix.detector.training.paper.task import PaperTask
from solomix.io.folders import exclusive
from solomix.messages import log
from solomix.models.pretrained.encoders import Encoder
from solomix.training.loop import fit


def train_classifier(
    sources: Sequence[str | Path], background: Sequence[str | Path], config: PaperConfig, out: Path
) -> dict[str, Any]:
    """Returns the card: the config, and Table I's figures on the validation and test parts."""
    encoder = Encoder(config.encoder, config.pool_frames, config.bfloat16)
    with exclusive(out):
        bank, clips = split_clips(sources, background, config.seed)
        roles = clips.select("clip_id", "label", "part", "is_background").rows()
        settings = {
            "config": config.model_dump() | {"encoder": encoder.name},
            "encoder_weights": encoder.weights_digest,
            "clips": hashlib.sha256(repr((roles, bank.num_blocks, bank.scales)).encode()).hexdigest()[:16],
        }
        parts = {name: Examples(bank, clips, name, config.pairs, config.seed) for name in SHARES}
        task = PaperTask(parts, encoder, config)
        log.info("The score below is the validation accuracy, from 0 to 1.")
        network = fit(task, task.schedule, out / "checkpoint.safetensors", settings)
        figures = {part: task.figures(network, part) for part in ("validation", "test")}
        return save_classifier(out, network, settings | figures)
