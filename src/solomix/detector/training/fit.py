"""Train the detectors, calibrate them, and write each as one ONNX file."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from solomix.detector.model import DETECTOR_VERSION, LARGE_FILE, MODEL_FILE
from solomix.detector.training.clips import REAL, prepare_clips
from solomix.detector.training.config import DetectorConfig
from solomix.detector.training.export import Calibrated, CalibratedLarge, export
from solomix.detector.training.task import DetectorTask
from solomix.io.folders import exclusive
from solomix.messages import log
from solomix.tables.user_tables import write_user_csv
from solomix.training.loop import Schedule, fit

MIN_P_CLEAN = 0.2


def train_detector(sources: Sequence[str | Path], config: DetectorConfig, out: Path) -> dict[str, Any]:
    """Returns what the model files say of themselves."""
    with exclusive(out):
        bank, clips = prepare_clips(sources, config, out / "sounds")
        settings = config.model_dump() | {"clips": hashlib.sha256(repr(bank.clip_ids).encode()).hexdigest()}
        with threadpool_limits(1, "blas"):  # NumPy's idle threads would spin against PyTorch's
            task = DetectorTask(bank, clips, config)
            log.info("The score below is the validation ROC AUC, plus a tenth of teacher_agreement.")
            schedule = Schedule(**config.schedule.model_dump())
            network = fit(task, schedule, out / "checkpoint.safetensors", settings)
        return write_detectors(task, network, settings, out)


def write_detectors(task: DetectorTask, network: Any, settings: dict[str, Any], out: Path) -> dict[str, Any]:
    batches = [batch for batches in task.validation.values() for batch in batches]
    with torch.inference_mode():
        scores, figures = task.scores(network, batches), task.validate(network)
    # A pair whose target is probably not single to begin with would teach the wrong odds.
    is_trusted = torch.cat([batch.p_clean for batch in batches]).numpy() >= MIN_P_CLEAN
    scores = scores[:, is_trusted] if is_trusted.any() else scores
    card = {"version": DETECTOR_VERSION, "settings": settings, "validation": figures}
    for pairs, kind, name in zip(
        scores, (Calibrated, CalibratedLarge), (MODEL_FILE, LARGE_FILE), strict=False
    ):
        line = LogisticRegression().fit(pairs.reshape(-1, 1), np.tile([1, 0], len(pairs)))
        export(
            kind(network, task.config.teacher.weight, line.coef_.item(), line.intercept_.item()),
            card,
            out / name,
        )
    credits = task.clips.filter(pl.col("origin") == REAL).select("credit", "licence").drop_nulls("credit")
    write_user_csv(out / "credits.csv", credits.unique().sort("credit", "licence"))
    return card
