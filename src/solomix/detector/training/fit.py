"""Train a detector, calibrate it, and write it as one ONNX file with its credits."""

import dataclasses
import hashlib
import json
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from solomix.detector.inputs import BANDS, HOPS_PER_FRAME
from solomix.detector.model import DETECTOR_VERSION, METADATA_KEY, MODEL_FILE
from solomix.detector.training.clips import prepare_clips
from solomix.detector.training.config import DetectorConfig
from solomix.detector.training.task import DetectorTask, blended
from solomix.io.atomic import atomic_path
from solomix.io.folders import exclusive
from solomix.messages import log
from solomix.tables.user_tables import write_user_csv
from solomix.training.loop import fit

MIN_P_CLEAN = 0.2


class Calibrated(nn.Module):
    """(frames, HOPS_PER_FRAME, BANDS) in; the chance of one source, each frame's, and a summary out."""

    def __init__(self, network: nn.Module, teacher_weight: float, slope: float, offset: float) -> None:
        super().__init__()
        self.network, self.teacher_weight, self.slope, self.offset = network, teacher_weight, slope, offset

    def forward(self, level: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        clip, frames, summary = self.network(
            level.reshape(1, -1, BANDS), torch.ones_like(level[None, :, 0, 0])
        )
        logit = self.slope * blended(clip, self.teacher_weight) + self.offset
        return logit.sigmoid(), frames[0, :, 0].sigmoid(), summary[0]


def train_detector(sources: Sequence[str | Path], config: DetectorConfig, out: Path) -> dict[str, Any]:
    """Returns what the model file says of itself."""
    with exclusive(out):
        bank, clips = prepare_clips(sources, config, out / "sounds")
        settings = dataclasses.asdict(config) | {
            "clips": hashlib.sha256(repr(bank.clip_ids).encode()).hexdigest()
        }
        with threadpool_limits(1, "blas"):  # NumPy's idle threads would spin against PyTorch's
            task = DetectorTask(bank, clips, config)
            log.info("The score below is the validation ROC AUC, plus a tenth of teacher_agreement.")
            network = fit(task, config.schedule, out / "checkpoint.safetensors", settings)
        with torch.inference_mode():
            scores, figures = task.validation_scores(network), task.validate(network)
        # A pair whose target is probably not single to begin with would teach the wrong odds.
        is_trusted = torch.cat([batch.p_clean for batch in task.validation]).numpy() >= MIN_P_CLEAN
        scores = scores[is_trusted] if is_trusted.any() else scores
        line = LogisticRegression().fit(scores.reshape(-1, 1), np.tile([1, 0], len(scores)))
        model = Calibrated(network, config.teacher.weight, line.coef_.item(), line.intercept_.item())
        card = {"version": DETECTOR_VERSION, "settings": settings, "validation": figures}
        _export(model.eval(), card, out / MODEL_FILE)
        credits = clips.filter(pl.col("origin") == "real").select("credit", "licence").drop_nulls("credit")
        write_user_csv(out / "credits.csv", credits.unique().sort("credit", "licence"))
        return card


def _export(model: nn.Module, card: dict[str, Any], path: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.onnx.export(
            model,
            (torch.zeros(25, HOPS_PER_FRAME, BANDS),),
            input_names=["level"],
            output_names=["p_single", "p_frames", "summary"],
            dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}],
            verbose=False,
        )
    assert program is not None
    # The exporter notes stack traces, which hold the trainer's own file paths.
    graph = program.model.graph
    for part in (
        graph,
        *graph,
        *graph.inputs,
        *graph.initializers.values(),
        *(v for n in graph for v in n.outputs),
    ):
        part.metadata_props.clear()
    program.model.metadata_props[METADATA_KEY] = json.dumps(card)
    with atomic_path(path) as draft:
        program.save(draft, external_data=False)
