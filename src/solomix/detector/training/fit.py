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
        # int8 changes only the export, so a finished training can be written again with or without it.
        settings = config.model_dump(exclude={"int8"})
        settings["clips"] = hashlib.sha256(repr(bank.clip_ids).encode()).hexdigest()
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
    # A pair of each batch: every length and validation set, to show the quantiser the range of each layer.
    typical = [batch.level[row, : int(batch.valid[row].sum())].numpy() for batch in batches for row in (0, 1)]
    files = [(Calibrated, MODEL_FILE, typical if task.config.int8 else []), (CalibratedLarge, LARGE_FILE, [])]
    for pairs, (kind, name, int8_levels) in zip(scores, files, strict=False):
        line = LogisticRegression().fit(pairs.reshape(-1, 1), np.tile([1, 0], len(pairs)))
        model = kind(network, task.config.teacher.weight, line.coef_.item(), line.intercept_.item())
        export(model, card, out / name, int8_levels)
    credits = task.clips.filter(pl.col("origin") == REAL).select("credit", "licence").drop_nulls("credit")
    write_user_csv(out / "credits.csv", credits.unique().sort("credit", "licence"))
    return card
