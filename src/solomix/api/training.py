"""Train models. PyTorch is imported only here."""

from pathlib import Path
from typing import Any

from solomix.corpus.sources import Sources, as_sources
from solomix.errors import needs_extra


def train_detector(
    sources: Sources, out: str | Path, config: str | Path, steps: int | None = None
) -> dict[str, Any]:
    """Train a detector on the training split of `sources`, or go on from the checkpoint in `out`.

    `curate(..., detector=out)` then uses it. Returns its settings and its validation figures.
    """
    with needs_extra("train", "Training"):
        from solomix.train import detector, detector_config

        return detector.train_detector(
            as_sources(sources), detector_config.read_config(Path(config), steps), Path(out)
        )
